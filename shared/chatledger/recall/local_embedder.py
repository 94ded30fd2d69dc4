"""Embeddings from a small English model on this machine."""

import asyncio
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from chatledger.errors import Misconfigured
from chatledger.recall.embedder import EmbedderDown, Vector, unit

if TYPE_CHECKING:
    from chatledger.recall.onnx_encoder import OnnxEncoder

_MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model_quantized.onnx"


class LocalEmbedder:
    """The model loads on first use."""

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
        from chatledger.recall.onnx_encoder import OnnxEncoder

        with self._loading:
            try:
                self._encoder = self._encoder or OnnxEncoder(_MODEL, _WEIGHTS)
            except Exception as error:  # The hub's and the runtime's errors share no other base.
                raise EmbedderDown(f"{_MODEL} did not load: {type(error).__name__}") from None
            return self._encoder
