"""What turns text into vectors: an OpenAI-compatible server, or a model on this machine."""

import asyncio
import math
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Protocol

import msgspec

from chatledger.errors import Misconfigured, Unavailable
from chatledger.models.errors import ProviderError
from chatledger.models.provider import ProviderRequest
from chatledger.models.providers import Providers
from chatledger.settings import Settings

Vector = list[float]
_TEXTS_AT_ONCE = 10  # The most that DashScope takes.
_SECONDS = 30
_MAX_DIMENSIONS = 16_000  # pgvector's limit.
_MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256


class EmbedderDown(Unavailable):
    """The embedder gave no usable vectors. Recall goes on by full text."""

    code = "embedder_down"


class Embedder(Protocol):
    """An embedding model."""

    name: str
    """Vectors are compared only with others that were made under the same name."""

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A unit vector for each text, or `EmbedderDown`."""

    async def aclose(self) -> None:
        """Release its connections or its model."""


def unit(vector: Vector) -> Vector:
    """The same direction, with a length of one."""
    length = math.hypot(*vector)
    if not 0 < length < math.inf:
        raise EmbedderDown("the embedder gave a vector that has no direction")
    return [value / length for value in vector]


class _Item(msgspec.Struct):
    embedding: Vector
    index: int = 0


class _EmbeddingsResponse(msgspec.Struct):
    data: list[_Item]


def make_embedder(name: str, settings: Settings) -> Embedder:
    """The embedder that a value of CHATLEDGER_EMBEDDER names."""
    if name == "local":
        return LocalEmbedder()
    return OpenAIEmbedder(name.removeprefix("openai:"), settings)


class OpenAIEmbedder:
    """Embeddings from the server at `OPENAI_BASE_URL`. The SDK is imported on first use."""

    def __init__(self, model: str, settings: Settings) -> None:
        if not (settings.openai_base_url or settings.openai_api_key):
            raise Misconfigured(
                "CHATLEDGER_EMBEDDER=openai:MODEL needs OPENAI_API_KEY or OPENAI_BASE_URL"
            )
        self.name = f"openai:{model}"
        self._model = model
        self._providers = Providers(settings)

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A vector for each text, asked for in batches."""
        if (client := "chatledger.models.remote") not in sys.modules:
            await asyncio.to_thread(import_module, client)
        vectors: list[Vector] = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            vectors += await self._ask(list(texts[start : start + _TEXTS_AT_ONCE]))
        return vectors

    async def aclose(self) -> None:
        """Close the connections to the server."""
        await self._providers.close()

    async def _ask(self, texts: list[str]) -> list[Vector]:
        body = {"model": self._model, "input": texts, "encoding_format": "float"}
        try:
            request = ProviderRequest("/embeddings", body)
            data = await self._providers.named(None).fetch(request, _SECONDS)
            items = msgspec.json.decode(data, type=_EmbeddingsResponse).data
        except (ProviderError, msgspec.DecodeError) as error:
            # Its text may quote the key or a message.
            raise EmbedderDown(f"{self.name} failed: {type(error).__name__}") from None
        if len(items) != len(texts) or any(len(each.embedding) > _MAX_DIMENSIONS for each in items):
            raise EmbedderDown(f"{self.name} did not give one vector for each text")
        return [unit(item.embedding) for item in sorted(items, key=lambda item: item.index)]


class LocalEmbedder:
    """Embeddings from a small English model on this machine, which loads on first use."""

    name = f"local:{_MODEL}/{_WEIGHTS}"

    def __init__(self) -> None:
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise Misconfigured(
                "CHATLEDGER_EMBEDDER=local needs the `embeddings` extra of chatledger"
            )
        self._encoder: OnnxEncoder | None = None
        self._loading = threading.Lock()
        self._threads = asyncio.Semaphore(2)  # The loop's pool is for others too.

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A unit vector for each text, worked out off the event loop."""
        return [await self._embed_one(text) for text in texts]

    async def aclose(self) -> None:
        """Unload the model."""
        self._encoder = None

    async def _embed_one(self, text: str) -> Vector:
        async with self._threads:
            return await asyncio.to_thread(lambda: unit(self._loaded().encode(text)))

    def _loaded(self) -> "OnnxEncoder":
        with self._loading:
            try:
                self._encoder = self._encoder or OnnxEncoder(_MODEL, _WEIGHTS)
            except Exception as error:  # The hub's and the runtime's errors share no other base.
                raise EmbedderDown(f"{_MODEL} did not load: {type(error).__name__}") from None
            return self._encoder


class OnnxEncoder:
    """A mean-pooled model from Hugging Face, downloaded on first use. Its calls block."""

    def __init__(self, model: str, weights: str) -> None:
        import onnxruntime  # These are optional, and slow to import.
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Indexing must leave the other cores to live turns.
        path = hf_hub_download(model, weights)
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        settings = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
        settings.padding = None
        settings.truncation = Truncation(max_length=_MAX_TOKENS)
        self._tokenizer = settings.compile()

    def encode(self, text: str) -> list[float]:
        """One text at a time: a quantised model scales by batch, so other texts would alter it."""
        import numpy as np

        encoding = self._tokenizer.encode(text)
        inputs = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        feed = {name: np.array([values], dtype=np.int64) for name, values in inputs.items()}
        pooled: list[float] = self._session.run(None, feed)[0][0].mean(axis=0).tolist()
        return pooled
