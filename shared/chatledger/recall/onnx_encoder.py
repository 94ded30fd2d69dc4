"""A sentence encoder on ONNX Runtime. Slow to import, so import it late."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

_MAX_TOKENS = 256


class OnnxEncoder:
    """A mean-pooled model from Hugging Face, downloaded on first use. Its calls block."""

    def __init__(self, model: str, weights: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Indexing must leave the other cores to live turns.
        path = hf_hub_download(model, weights)
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        settings = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        settings.padding = None
        settings.truncation = Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = settings.compile()

    def encode(self, text: str) -> list[float]:
        """One text at a time: a quantised model scales by batch, so company would alter it."""
        encoding = self._tokenizer.encode(text)
        inputs = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        feed = {name: np.array([values], dtype=np.int64) for name, values in inputs.items()}
        pooled: list[float] = self._session.run(None, feed)[0][0].mean(axis=0).tolist()
        return pooled
