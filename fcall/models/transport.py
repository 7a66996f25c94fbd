"""One exchange with a provider, written once for every SDK and for sync, async and streaming callers."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from fcall.errors import DefinitionError, FcallError, ModelError
from fcall.formats import ToolList, format_named
from fcall.formats.choice import is_first_turn, relaxed
from fcall.formats.history import Message, plain
from fcall.formats.reply import LLMResponse, as_dict, malformed_as_error, reason_in
from fcall.models.clients import Client, Clients
from fcall.models.providers import PROVIDERS, UNKNOWN, Endpoint, checked_url, endpoint_of, origin_of, provider_at
from fcall.tools.steps import Steps, adrive, aiterate, drive, iterate
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from typing_extensions import Self

Tools = Iterable[Callable[..., Any] | Tool] | None
Settings = dict[str, Any]
_SECRET_HEADER = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)


class SdkModel(ABC):
    """What the shipped models share. A subclass makes its SDK's client and sends one request with it."""

    format: ClassVar[str]
    provider: str
    """Whose address and key are used if none is given."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        async_client: Any = None,
        **request_settings: Any,
    ) -> None:
        if not isinstance(model, str) or not isinstance(api_key, (str, type(None))):
            raise DefinitionError(f"{type(self).__name__} takes the model's name and api_key as text.")
        if type(client).__name__.startswith("Async") and async_client is None:
            client, async_client = None, client
        self._given = client if client is not None else async_client
        if self._given is not None and (base_url or api_key):
            raise DefinitionError("A client has its own address and key, so leave base_url= and api_key= out.")
        self.model, self.settings = model, request_settings
        self._base_url, self._api_key = checked_url(base_url, "base_url") if base_url else None, api_key
        self._clients = Clients(client, async_client)

    def invoke_with_tools(self, messages: Sequence[Message], tools: Tools = (), **settings: Any) -> LLMResponse:
        """Ask once. `settings` win over the model's own. Raises `ModelError`."""
        return drive(self._ask(messages, tools, settings, stream=False))

    async def ainvoke_with_tools(self, messages: Sequence[Message], tools: Tools = (), **settings: Any) -> LLMResponse:
        return await adrive(self._ask(messages, tools, settings, stream=False))

    def stream_with_tools(
        self, messages: Sequence[Message], tools: Tools = (), **settings: Any
    ) -> Generator[str | LLMResponse, None, Any]:
        """Yield each piece of text as it arrives, then the `LLMResponse`. Closing this closes the connection."""
        return iterate(self._ask(messages, tools, settings, stream=True))

    def astream_with_tools(
        self, messages: Sequence[Message], tools: Tools = (), **settings: Any
    ) -> AsyncGenerator[str | LLMResponse, None]:
        return aiterate(self._ask(messages, tools, settings, stream=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), settings=dict(self.settings))
        return twin

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        """No key is pickled. The process that loads the model takes its own from the environment."""
        if self._given is not None:
            raise TypeError(f"{self!r} was given a client, so it cannot be pickled.")
        settings = dict(self.settings)
        if headers := settings.get("extra_headers"):
            settings["extra_headers"] = {name: headers[name] for name in headers if not _SECRET_HEADER.search(name)}
        return {"model": self.model, "base_url": self._base_url, "provider": self.provider, "settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        SdkModel.__init__(self, state["model"], base_url=state["base_url"], **state["settings"])
        self.provider = state["provider"]

    @abstractmethod
    def _make_client(self, is_async: bool) -> Any: ...

    @abstractmethod
    def _send(
        self, client: Client, messages: list[Message], tools: ToolList, settings: Settings, stream: bool
    ) -> Steps[Any]:
        """Gives the whole reply, or an iterator of its chunks. It may change `settings`."""

    @cached_property
    def _endpoint(self) -> Endpoint:
        provider = PROVIDERS[self.provider]
        if self._given is None:
            endpoint = endpoint_of(provider, self._base_url, self._api_key)
        else:
            url, key = str(getattr(self._given, "base_url", "")), getattr(self._given, "api_key", None)
            endpoint = Endpoint(url, key if isinstance(key, str) else None, provider_at(url) or UNKNOWN)
        # A provider that was named in a string keeps its quirks behind a proxy.
        named = endpoint.provider is UNKNOWN and self.provider != type(self).provider
        return replace(endpoint, provider=provider) if named else endpoint

    def _ask(self, messages: Sequence[Message], tools: Tools, given: Settings, stream: bool) -> Steps[LLMResponse]:
        if isinstance(messages, str):
            raise DefinitionError('messages is a list, such as [{"role": "user", "content": "..."}].')
        history = [message if type(message) is dict else plain(message) for message in messages]
        settings = (self.settings if is_first_turn(history) else self._later_settings()) | given
        for merged in given.keys() & self.settings.keys() & {"extra_headers", "extra_query", "extra_body"}:
            settings[merged] = {**(self.settings[merged] or {}), **(given[merged] or {})}
        settings.pop("stream", None)
        try:
            reply = yield from self._exchange(history, ToolList.of(tools or ()), settings, stream)
        except Exception as error:
            if isinstance(error, FcallError) and not isinstance(error, ModelError):
                raise
            raise self._failure(error, settings) from self._cause(error, settings)
        if stream:
            yield reply
        return reply

    def _later_settings(self) -> Settings:
        if self.settings.get("tool_choice") is None:
            return self.settings
        return self.settings | {"tool_choice": relaxed(self.settings["tool_choice"])}

    def _exchange(
        self, messages: list[Message], tools: ToolList, settings: Settings, stream: bool
    ) -> Steps[LLMResponse]:
        client: Client = yield self._clients.step(self._make_client)
        answer = yield from self._send(client, messages, tools, dict(settings), stream)
        format = format_named(self.format)
        if not stream:
            with malformed_as_error():
                return format.read(as_dict(answer))
        assembler = format.Stream()
        advance = client.step(partial(anext if client.is_async else next, answer, None))
        try:
            with malformed_as_error():
                while (chunk := (yield advance)) is not None:
                    if text := assembler.add(as_dict(chunk)):
                        yield text
                return assembler.end()
        except GeneratorExit:
            answer = None  # Steps that are dropped can wait for nothing more.
            raise
        finally:
            if answer is not None and not getattr(answer, "gi_running", False):
                yield client.step(getattr(answer, "aclose", None) or answer.close)

    def _secrets(self, settings: Settings) -> list[str]:
        headers = settings.get("extra_headers") or {}
        found = [str(value).split(" ")[-1] for name, value in headers.items() if _SECRET_HEADER.search(name)]
        found.append(getattr(vars(self).get("_endpoint"), "key", None) or "")
        return [secret for secret in found if len(secret) > 5]  # A shorter one is a stand-in, such as "none".

    def _cause(self, error: Exception, settings: Settings) -> BaseException | None:
        """A traceback prints the cause too, and some servers quote the key that they refuse."""
        cause = error.__cause__ if isinstance(error, ModelError) else error
        return None if any(secret in str(cause) for secret in self._secrets(settings)) else cause

    def _failure(self, error: Exception, settings: Settings) -> ModelError:
        status = status_of(error)
        body = getattr(error, "body", None) or getattr(error, "details", None)
        if isinstance(error, ModelError):
            message = str(error)
        elif status:
            message = f"The request failed with status {status}: {reason_in(body or error)}"
        elif body:
            message = f"The provider reported an error: {reason_in(body)}"
        else:
            url = getattr(vars(self).get("_endpoint"), "url", "")
            cause = f" ({error.__cause__})" if str(error.__cause__ or "") not in str(error) else ""
            message = f"The request{url and ' to ' + origin_of(url)} failed: {type(error).__name__}: {error}{cause}"
        for secret in self._secrets(settings):
            message = message.replace(secret, "[key]")
        return ModelError(message, text=error.text if isinstance(error, ModelError) else "", status=status)


def status_of(error: Exception) -> int | None:
    """The HTTP status of a failed request, under whichever name its SDK has it."""
    found = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    return next((status for status in found if isinstance(status, int) and status >= 300), None)
