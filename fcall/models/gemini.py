"""Gemini's generateContent, on the google-genai SDK."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from typing import Any

from fcall.errors import DefinitionError
from fcall.extras import needs
from fcall.formats import ToolList, gemini
from fcall.formats.choice import read_choice
from fcall.formats.history import Message
from fcall.formats.reply import as_dict
from fcall.models.clients import Client
from fcall.models.transport import SdkModel, Settings
from fcall.tools.steps import Steps

# This SDK has no timeout and no retries unless it is told to. These are the other two SDKs' defaults.
_TIMEOUT = 600
_RETRIES = 2


class Gemini(SdkModel):
    """Needs the `gemini` extra. Other keywords are fields of the SDK's `GenerateContentConfig`."""

    format = gemini.NAME
    provider = "gemini"

    def _make_client(self, is_async: bool) -> Any:
        with needs("gemini"):
            from google import genai

        endpoint = self._endpoint
        url, versioned, version = endpoint.url.rstrip("/").rpartition("/v1")
        has_version = versioned and version in ("", "beta", "alpha")
        address = {"base_url": url, "api_version": "v1" + version} if has_version else {"base_url": endpoint.url}
        options: Any = address | _http_options({"timeout": _TIMEOUT, "max_retries": _RETRIES})
        # With no key at all, the SDK would take Google's from the environment.
        return genai.Client(api_key=endpoint.key or "none", vertexai=False, http_options=options)

    def _later_settings(self) -> Settings:
        settings = super()._later_settings()
        config = gemini.as_on_wire(as_dict(settings.get("tool_config") or {}))
        if str(config.get("functionCallingConfig", {}).get("mode")).upper() == "ANY":
            return settings | {"tool_config": config | {"functionCallingConfig": {"mode": "AUTO"}}}
        return settings

    def _send(
        self, client: Client, messages: list[Message], tools: ToolList, settings: Settings, stream: bool
    ) -> Steps[Any]:
        with needs("gemini"):
            from google.genai import types

        strict, given = bool(settings.pop("strict", False)), settings.pop("tool_choice", None)
        hosted = [gemini.as_on_wire(as_dict(tool)) for tool in settings.pop("tools", None) or ()]
        is_older = re.search(r"gemini-[12]\b", self.model)
        body: dict[str, Any] = {"contents": gemini.write(messages, () if is_older else gemini.IN_RESULTS)}
        if offered := [*gemini.tools(tools, strict), *hosted]:
            body["tools"] = offered
        if (choice := read_choice(given)) is None and given is not None:
            raise DefinitionError(f"Gemini has no tool_choice like {given!r}. Give its own as tool_config=.")
        if tools and strict and given in (None, "auto") and not settings.get("tool_config"):
            body["toolConfig"] = {"functionCallingConfig": {"mode": "VALIDATED"}}
        elif tools and choice:
            body["toolConfig"] = gemini.tool_choice(choice)
        if system := gemini.system(messages):
            own = settings.pop("system_instruction") if isinstance(settings.get("system_instruction"), str) else None
            body["systemInstruction"] = {"parts": [{"text": own}] * bool(own) + system}
        if "max_tokens" in settings:
            settings["max_output_tokens"] = settings.pop("max_tokens")
        if (stop := settings.pop("stop", None)) is not None:
            settings["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        # The SDK would validate and convert every message and schema on each request; it leaves extra_body alone.
        body |= settings.pop("extra_body", None) or {}
        options = as_dict(settings.pop("http_options", None) or {}) | _http_options(settings) | {"extra_body": body}
        try:
            config = types.GenerateContentConfig.model_validate(
                settings | {"http_options": options, "automatic_function_calling": {"disable": True}}
            )
        except ValueError as error:
            faults = "; ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())  # type: ignore[attr-defined]
            raise DefinitionError(f"Gemini does not take these settings. {faults}") from None
        models = (getattr(client.sdk, "aio", client.sdk) if client.is_async else client.sdk).models
        generate = models.generate_content_stream if stream else models.generate_content
        answer = yield client.step(generate, model=self.model, contents="(see extra_body)", config=config)
        return _closable(answer) if stream and client.is_async else answer


async def _closable(chunks: AsyncIterator[Any]) -> AsyncGenerator[Any, None]:
    """Closing the SDK's async stream leaves its connection open. Cancelling a read of it does not."""

    async def read_on() -> None:
        with suppress(Exception):
            async for _ in chunks:
                pass

    try:
        async for chunk in chunks:
            yield chunk
    except GeneratorExit:
        reading = asyncio.ensure_future(read_on())
        asyncio.get_running_loop().call_soon(reading.cancel)
        await asyncio.wait([reading])
        raise


def _http_options(settings: Settings) -> dict[str, Any]:
    """Take the settings that are about the connection out of `settings`."""
    options: dict[str, Any] = {}
    if (seconds := settings.pop("timeout", None)) is not None:
        options["timeout"] = max(1, round(seconds * 1000))
    if (retries := settings.pop("max_retries", None)) is not None:
        options["retry_options"] = {"attempts": retries + 1, "initial_delay": 0.5, "max_delay": 8, "jitter": 0.25}
    if headers := settings.pop("extra_headers", None):
        options["headers"] = dict(headers)
    return options
