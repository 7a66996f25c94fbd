"""Post ready JSON through the openai or the anthropic SDK, which have the same generic client.

The SDK still authenticates, retries and times out. What is skipped is its walk over every message and schema of each
request, and its typed objects for each reply and chunk.
"""

from __future__ import annotations

import json
import os
from abc import abstractmethod
from types import ModuleType
from typing import Any, ClassVar

from pydantic_core import PydanticSerializationError, from_json, to_json

from fcall.errors import DefinitionError, ModelError
from fcall.formats import ToolList
from fcall.formats.history import Message
from fcall.models.clients import Client
from fcall.models.transport import SdkModel, Settings
from fcall.tools.refusal import shorten
from fcall.tools.steps import Steps

_OPTIONS = {"timeout": "timeout", "max_retries": "max_retries", "extra_headers": "headers", "extra_query": "params"}
_ABOUT_TOOLS = ("tool_choice", "parallel_tool_calls")


class PostingModel(SdkModel):
    path: ClassVar[str]
    client_name: ClassVar[str]
    account_headers: ClassVar[tuple[str, ...]] = ()
    """What the SDK fills in from the environment, and only its maker may see."""

    @abstractmethod
    def _sdk(self) -> ModuleType: ...

    @abstractmethod
    def _body(self, messages: list[Message], tools: ToolList, settings: Settings) -> tuple[Settings, ToolList]:
        """The request without its tools, and the tools to offer. `settings` has only what belongs in the body."""

    def _make_client(self, is_async: bool) -> Any:
        sdk, endpoint, maker = self._sdk(), self._endpoint, type(self).provider
        headers = {}
        if endpoint.owner.name != maker:
            custom = os.environ.get(f"{maker.upper()}_CUSTOM_HEADERS", "").split("\n")
            names = [*self.account_headers, *(line.partition(":")[0].strip() for line in custom if ":" in line)]
            headers = {name: sdk.omit for name in names if name.lower() != "authorization"}
            headers["Authorization"] = f"Bearer {endpoint.key}" if endpoint.key else sdk.omit
        kind = getattr(sdk, "Async" * is_async + self.client_name)
        # With no key at all, the SDK would take its maker's from the environment.
        return kind(base_url=endpoint.url, api_key=endpoint.key or "none", default_headers=headers)

    def _options(self, settings: Settings) -> dict[str, Any]:
        """Take the settings that are not for the body out of `settings`."""
        options = {option: settings.pop(name) for name, option in _OPTIONS.items() if name in settings}
        options = {name: value for name, value in options.items() if value is not None or name == "timeout"}
        if self._given is None and self._endpoint.key is None:
            options["headers"] = {"Authorization": self._sdk().omit, **options.get("headers", {})}
        return options

    def _send(
        self, client: Client, messages: list[Message], tools: ToolList, settings: Settings, stream: bool
    ) -> Steps[Any]:
        sdk, options = self._sdk(), self._options(settings)
        strict, extra = bool(settings.pop("strict", False)), dict(settings.pop("extra_body", None) or {})
        hosted = [*(settings.pop("tools", None) or ()), *extra.pop("tools", ())]
        unsent = () if tools or hosted else _ABOUT_TOOLS
        sent = {name: value for name, value in settings.items() if value is not None and name not in unsent}
        try:
            body, tools = self._body(messages, tools, sent | {"stream": True} if stream else sent)
        except (AttributeError, LookupError, TypeError) as error:
            raise DefinitionError(f"The messages are not in the OpenAI chat shape ({error!r}).") from error
        content = _json({"model": self.model} | body | extra)
        lists = [tools.export(self.format, strict)] * bool(tools) + [_json(hosted)] * bool(hosted)
        if lists:
            content = b'%b,"tools":[%b]}' % (content[:-1], b",".join(one[1:-1] for one in lists))
        # The clients for Azure, Bedrock and Vertex read the body to find the address.
        is_plain = type(client.sdk).__name__.removeprefix("Async") == self.client_name
        request: dict[str, Any] = {"content": content} if is_plain else {"body": from_json(content)}
        if stream:
            request.update(stream=True, stream_cls=(sdk.AsyncStream if client.is_async else sdk.Stream)[object])
        answer = yield client.step(
            client.sdk.post, self.path, cast_to=object if stream else bytes, options=options, **request
        )
        return answer if stream else parsed(answer)


def _json(body: Any) -> bytes:
    try:
        return to_json(body)
    except PydanticSerializationError:
        try:  # Text that was cut inside a character has half a surrogate pair.
            return json.dumps(body, ensure_ascii=False).encode(errors="replace")
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"The messages and settings must be plain JSON ({error}).") from error


def parsed(content: bytes) -> dict[str, Any]:
    try:
        reply = json.loads(content)
    except ValueError:
        reply = None
    if not isinstance(reply, dict):
        raise ModelError(f"The reply is not a JSON object: {shorten(content.decode(errors='replace'), 300)!r}")
    return reply
