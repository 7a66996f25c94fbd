"""What an embedder is, and one that runs on this machine."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from fcall import DefinitionError
from fcall.extras import needs

Embed = Callable[[list[str]], Iterable[Any] | Awaitable[Iterable[Any]]]
"""Gives one vector for each text. If it has a `cache_key` that names its model, its vectors are kept in the file.

A vector of zeros says that the text means nothing to the model, and leaves it to be matched by words.
"""

_registering = threading.Lock()
_CHINESE = re.compile("[\u3000-\u303f\u3400-\u9fff\uff01-\uff0f\uff1a-\uff1f]+")
_WORD = re.compile(r"[^\W\d_]{2,}")


class LocalEmbedder:
    """An ONNX model, run by fastembed and downloaded once to the Hugging Face cache.

    `model_name` is one that fastembed lists, or any Hugging Face repository or folder that has `onnx/model.onnx` and a
    tokenizer. `pooling` says how those others make one vector of their tokens.
    """

    def __init__(
        self,
        model_name: str | os.PathLike[str] = "Xenova/all-MiniLM-L6-v2",
        *,
        pooling: Literal["mean", "cls"] = "mean",
        threads: int | None = None,
    ) -> None:
        with needs("embeddings"):
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
            from huggingface_hub.constants import HF_HUB_CACHE

        if pooling not in ("mean", "cls"):
            raise DefinitionError(f'pooling is "mean" or "cls", not {pooling!r}.')
        name, folder = os.fspath(model_name), Path(model_name).expanduser()
        self.cache_key = f"local {name} {pooling}"
        try:
            if local := folder.is_dir():
                self.cache_key += f" {folder.resolve()} {(folder / 'onnx/model.onnx').stat().st_mtime_ns}"
            with _registering:
                listed = {model["model"].lower() for model in TextEmbedding.list_supported_models()}
                known_as = name if name.lower() in listed and not local else f"{name} ({pooling})"
                if known_as.lower() not in listed:
                    TextEmbedding.add_custom_model(known_as, PoolingType(pooling.upper()), True, ModelSource(name), 0)
            # fastembed's own cache is in the temporary folder, which is shared between users and gets emptied.
            cache = os.environ.get("FASTEMBED_CACHE_PATH", HF_HUB_CACHE)
            self._model = TextEmbedding(known_as, cache, threads, specific_model_path=str(folder) if local else None)
            # To an English model most Chinese characters are one unknown token, so all Chinese texts would look alike.
            ticket, illness = self._model.embed(["票", "病"])
            self._reads_chinese = abs(ticket - illness).max() > 1e-4
        except Exception as error:
            raise DefinitionError(f"The embedding model {name!r} cannot be loaded: {error}") from error

    def __call__(self, texts: list[str]) -> list[Any]:
        legible = texts if self._reads_chinese else [_without_chinese(text) for text in texts]
        vectors = self._model.embed(legible, batch_size=32)
        return [vector if text else 0 * vector for text, vector in zip(legible, vectors, strict=True)]


def _without_chinese(text: str) -> str:
    """Empty if only a word or two would be left: in a Chinese sentence those are names, and not what it asks for."""
    rest = _CHINESE.sub(" ", text)
    return rest if rest == text or len(_WORD.findall(rest)) > 2 else ""
