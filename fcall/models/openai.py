"""OpenAI's two APIs, and the servers that are compatible with them, on the openai SDK."""

from __future__ import annotations

import re
from dataclasses import replace
from types import ModuleType
from typing import Any

from fcall.errors import ModelError
from fcall.formats import ToolList, openai, openai_responses
from fcall.formats.choice import read_choice
from fcall.formats.history import NATIVE, Message, native_of
from fcall.formats.portable import check_count
from fcall.formats.replay import with_legal_ids
from fcall.formats.reply import LLMResponse
from fcall.models.clients import Client
from fcall.models.posting import PostingModel, parsed
from fcall.models.quirks import for_provider
from fcall.models.transport import Settings, status_of
from fcall.tools.steps import Steps


class _OpenAIModel(PostingModel):
    provider = "openai"
    client_name = "OpenAI"
    account_headers = ("OpenAI-Organization", "OpenAI-Project")

    def _sdk(self) -> ModuleType:
        import openai

        return openai

    def _options(self, settings: Settings) -> dict[str, Any]:
        # By default a request could fall back on OPENAI_ADMIN_KEY.
        return super()._options(settings) | {"security": {"bearer_auth": True}}

    def _exchange(
        self, messages: list[Message], tools: ToolList, settings: Settings, stream: bool
    ) -> Steps[LLMResponse]:
        if not self.model:
            self.model = yield from self._only_model((yield self._clients.step(self._make_client)), dict(settings))
        reply = yield from super()._exchange(messages, tools, settings, stream)
        if reply.native and (name := self._endpoint.provider.name):
            # Hosts that share a format refuse each other's reasoning.
            return replace(reply, native={self.format: reply.native[self.format] | {"provider": name}})
        return reply

    def _only_model(self, client: Client, settings: Settings) -> Steps[str]:
        try:
            listed = yield client.step(client.sdk.get, "/models", cast_to=bytes, options=self._options(settings))
        except Exception as error:
            if status_of(error) not in (404, 405, 501):
                raise
            return "default"  # A server with no list has one model, whatever it is called.
        names = [str(model["id"]) for model in parsed(listed).get("data") or ()]
        if len(names) != 1:
            raise ModelError(f'Name a model, as in "URL#model". The server has: {", ".join(names[:20]) or "none"}.')
        return names[0]


class OpenAIChat(_OpenAIModel):
    """Chat completions, from OpenAI or any compatible server. Other keywords are settings for each request."""

    format = openai.NAME
    path = "/chat/completions"

    def _body(self, messages: list[Message], tools: ToolList, settings: Settings) -> tuple[Settings, ToolList]:
        provider = self._endpoint.provider
        if provider.max_tools:
            check_count(tools, provider.max_tools, provider.name)
        if choice := read_choice(settings.get("tool_choice")):
            settings["tool_choice"] = openai.tool_choice(choice)
        if "stream" not in settings:
            settings.pop("stream_options", None)
        elif provider.stream_options:
            settings.setdefault("stream_options", {"include_usage": True})
        return {"messages": for_provider(messages, provider), **settings}, tools


class OpenAIResponses(_OpenAIModel):
    """The Responses API. Each request has the whole history, so nothing depends on what the server has stored."""

    format = openai_responses.NAME
    path = "/responses"

    def _body(self, messages: list[Message], tools: ToolList, settings: Settings) -> tuple[Settings, ToolList]:
        if choice := read_choice(settings.get("tool_choice")):
            settings["tool_choice"] = openai_responses.tool_choice(choice)
        if "max_tokens" in settings:
            settings["max_output_tokens"] = settings.pop("max_tokens")
        if name := self._endpoint.provider.name:
            messages = [
                message
                if (native_of(message, self.format) or {}).get("provider", name) == name
                else message | {NATIVE: None}
                for message in messages
            ]
        return {"input": openai_responses.write(with_legal_ids(messages, _CALL_ID)), **settings}, tools


_CALL_ID = re.compile(".{1,64}").fullmatch
