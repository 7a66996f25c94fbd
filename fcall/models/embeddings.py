"""OpenAI's embeddings endpoint and those that are compatible with it, under the same rules for keys as the models."""

from __future__ import annotations

import json
import os
from typing import Any

from fcall.errors import DefinitionError, ModelError
from fcall.formats.reply import malformed_as_error, raise_if_error
from fcall.models.openai import OpenAIChat
from fcall.models.posting import parsed


class OpenAIEmbedder:
    """A function from texts to vectors, for `fcall.search`. A failed request raises `ModelError`.

    A request has at most `batch_size` texts. Other keywords are settings for each request, such as `dimensions`.
    """

    def __init__(
        self,
        model: str = "text-embedding-3-small",
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        batch_size: int = 64,
        **request_settings: Any,
    ) -> None:
        if type(batch_size) is not int or batch_size < 1:
            raise DefinitionError(f"batch_size takes a whole number from 1, not {batch_size!r}.")
        self._host = _Host(model, base_url=base_url, api_key=api_key, client=client, **request_settings)
        self._batch_size = batch_size
        url = base_url or getattr(client, "base_url", None) or os.environ.get("OPENAI_BASE_URL", "")
        shaping = {name: value for name, value in request_settings.items() if name not in _NOT_SHAPING}
        self.cache_key = json.dumps([str(url), model, shaping], sort_keys=True)

    def __call__(self, texts: list[str]) -> list[list[float]]:
        batches = (texts[start : start + self._batch_size] for start in range(0, len(texts), self._batch_size))
        return [vector for batch in batches for vector in self._host.embed(batch)]


_NOT_SHAPING = ("timeout", "max_retries", "extra_headers", "user")


class _Host(OpenAIChat):
    def embed(self, texts: list[str]) -> list[list[float]]:
        settings = dict(self.settings)
        try:
            client, options = self._clients.step(self._make_client).block(), self._options(settings)
            extra = settings.pop("extra_body", None) or {}
            body = {"model": self.model, "input": texts, "encoding_format": "float", **settings, **extra}
            reply = parsed(
                client.step(client.sdk.post, "/embeddings", body=body, cast_to=bytes, options=options).block()
            )
            raise_if_error(reply)
            with malformed_as_error():
                vectors = [item["embedding"] for item in sorted(reply["data"], key=lambda item: item.get("index") or 0)]
        except Exception as error:
            raise self._failure(error, self.settings) from self._cause(error, self.settings)
        if len(vectors) != len(texts):
            raise ModelError(f"The reply has {len(vectors)} embeddings for {len(texts)} texts.")
        return vectors
