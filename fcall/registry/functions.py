"""The registry that an app embeds in its own loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from pydantic_core import from_json

from fcall.errors import DefinitionError
from fcall.events import CURRENT, Audience, Listener
from fcall.formats import FormatName, ToolList, read_reply
from fcall.formats.history import assistant_message, result_messages
from fcall.formats.reply import LLMResponse, Stop, Usage, accept
from fcall.registry.approval import Approve
from fcall.registry.batch import Batch
from fcall.registry.catalog import Catalog, Entry
from fcall.registry.members import members
from fcall.tools.call import Caller, RawArguments, ToolCall
from fcall.tools.middleware import Middleware, under_name
from fcall.tools.options import RunningOptions, SharedOptions, ToolOptions, checked
from fcall.tools.result import ToolResult
from fcall.tools.running import run_plain
from fcall.tools.steps import Steps, adrive, drive
from fcall.tools.tool import Tool, as_tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

F = TypeVar("F", bound="Callable[..., Any] | Tool | str")
Context = Mapping[str, Any] | None
NO_CONTEXT: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class Turn:
    """One reply and what came of it. `messages` has the model's own message, fit to send back, then the results."""

    text: str
    results: list[ToolResult]
    usage: Usage
    messages: list[Any]
    stop: Stop = "end"
    """If this is "pause", send the messages back even though there is no result."""


class FunctionRegistry:
    """Tools that can be added and removed at run time, exported for any provider, and called.

    `options` are defaults for every tool. Listeners get each call's events, and middleware wraps each approved call,
    the first one outermost.
    """

    def __init__(
        self,
        tools: Iterable[Callable[..., Any] | Tool] = (),
        *,
        listeners: Iterable[Listener] = (),
        middleware: Iterable[Middleware] = (),
        **options: Unpack[SharedOptions],
    ) -> None:
        if not isinstance(tools, Iterable):
            raise DefinitionError(f"Give the tools as a list, such as [my_tool], not as {tools!r}.")
        self._defaults = checked(options, "FunctionRegistry", SharedOptions.__optional_keys__)
        self.listeners = tuple(listeners)
        self._middleware = tuple(middleware)
        self.catalog = Catalog()
        self._add(tools)

    @overload
    def register(
        self,
        fn: F,
        name: str | None = None,
        description: str | None = None,
        params: Mapping[str, Any] | None = None,
        replace: bool = False,
        **options: Unpack[RunningOptions],
    ) -> F: ...
    @overload
    def register(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        params: Mapping[str, Any] | None = None,
        replace: bool = False,
        **options: Unpack[RunningOptions],
    ) -> Callable[[F], F]: ...
    def register(
        self,
        fn: Any = None,
        name: str | None = None,
        description: str | None = None,
        params: Mapping[str, Any] | None = None,
        replace: bool = False,
        **options: Unpack[RunningOptions],
    ) -> Any:
        """Add a callable or a `Tool`, and return it, so this decorates too. Options given here win over the mark.

        `"package.module:function"` with a stored schema in `params` is imported at its first call.
        """
        if fn is None:
            return lambda fn: self.register(fn, name, description, params, replace, **options)
        given: ToolOptions = {"name": name, "description": description, "params": params, **options}
        if isinstance(fn, str):
            from fcall.tools.lazy import LazyTool

            tool: Tool = LazyTool(fn, **given)
        elif not isinstance(fn, Tool):
            tool = Tool(fn, **given)
        else:
            tool = fn.with_options(**given) if options or (name, description, params) != (None,) * 3 else fn
        self.catalog.add([(tool.with_defaults_of(self._defaults), self._middleware)], replace)
        return fn

    def unregister(self, name: str) -> None:
        """Remove a tool, from this registry and from the subsets made of it."""
        self.catalog.remove(name)

    def include(self, source: object, prefix: str = "") -> None:
        """Add the `@tool` members of an object or module, or another registry's tools with options and middleware."""
        self._add(source if isinstance(source, FunctionRegistry) else members(source), prefix)

    def subset(self, names: Iterable[str]) -> FunctionRegistry:
        """A registry of just these tools. One that is removed or replaced here is removed or replaced there too."""
        if isinstance(names, (set, frozenset)):
            names = sorted(names)  # A set's order changes from run to run, which would defeat prompt caches.
        return self._of(map(self.catalog.require, [names] if isinstance(names, str) else names))

    def offering(self, tools: Iterable[Tool]) -> FunctionRegistry:
        """Like `subset`, by `Tool`. A tool that is not registered here is taken as it is, behind this middleware."""
        if tools is self.catalog.tools():
            return self
        entries = []
        for tool in tools:
            entry = self.catalog.exact(tool.name)
            if entry and entry.tool is not tool:
                entry = Entry(tool, entry.middleware, None, entry.removed)
            entries.append(entry or Entry(tool, self._middleware, None))
        return self._of(entries)

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        """Call `callback` after each change, on the thread that made it. Returns a function that stops this."""
        return self.catalog.watch(callback)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.catalog.exact(name) is not None

    def __getitem__(self, name: str) -> Tool:
        return self.catalog.require(name).tool

    def __iter__(self) -> Iterator[Tool]:
        return iter(self.catalog.tools())

    def __len__(self) -> int:
        return len(self.catalog)

    def __repr__(self) -> str:
        return f"<FunctionRegistry of {len(self)} tools>"

    @property
    def tools(self) -> ToolList:
        """A tuple of the tools. It is the same object until the registry changes."""
        return self.catalog.tools()

    def schemas(self, format: FormatName = "openai", strict: bool = False) -> list[Any]:
        """The value of the provider's `tools` field. It is a new copy each time."""
        exported: list[Any] = from_json(self.catalog.tools().export(format, strict))
        return exported

    def call(
        self,
        name: str,
        arguments: RawArguments = None,
        context: Context = None,
        approve: Approve = None,
        *,
        id: str = "",
    ) -> ToolResult:
        """Run one call. A model's mistake or a tool's failure is a result, not an exception.

        `id` goes into the call's key, which is otherwise the same for equal calls.
        """
        entry = self.catalog.by_name.get(name)
        if not entry or entry.removed or entry.middleware or not entry.tool.is_plain or self.listeners or CURRENT.get():
            return drive(self._run(Batch([ToolCall(id, name, arguments)]), context, approve))[0]
        # With nothing to approve, wrap or tell, a batch would only validate and run.
        result = run_plain(entry.tool, (id, name, arguments), self, context or NO_CONTEXT, approve)
        if isinstance(result, ToolResult):
            return result
        from fcall.tools.threads import block_on

        return block_on(result)

    async def acall(
        self,
        name: str,
        arguments: RawArguments = None,
        context: Context = None,
        approve: Approve = None,
        *,
        id: str = "",
    ) -> ToolResult:
        """`call` for async code."""
        entry = self.catalog.by_name.get(name)
        tool = entry and not entry.removed and not entry.middleware and entry.tool
        if not tool or not tool.is_plain or tool.async_twin or self.listeners or CURRENT.get():
            return (await adrive(self._run(Batch([ToolCall(id, name, arguments)]), context, approve)))[0]
        work = tool, (id, name, arguments), self, context or NO_CONTEXT, approve
        if tool.is_async:
            result = run_plain(*work)
        else:
            from fcall.tools.threads import to_thread

            result = await to_thread(run_plain, *work)
        return result if isinstance(result, ToolResult) else await result

    def respond(self, reply: Any, context: Context = None, approve: Approve = None) -> Turn:
        """Run the calls in a provider's reply, or in the list of its stream's chunks.

        Raises `ModelError` for a reply that cannot be used and `ApprovalRequired` for a missing answer; nothing has run
        then.
        """
        return drive(self._respond(reply, context, approve))

    async def arespond(self, reply: Any, context: Context = None, approve: Approve = None) -> Turn:
        """`respond` for async code."""
        return await adrive(self._respond(reply, context, approve))

    def _respond(self, sent: Any, context: Context, approve: Approve) -> Steps[Turn]:
        format, reply = read_reply(sent)
        reply = accept(reply, _digest(reply), set())
        results = yield from self._run(Batch(reply.tool_calls, cut_off=reply.stop == "length"), context, approve)
        messages = format.write([assistant_message(reply), *result_messages(results)])
        return Turn(reply.content or "", results, reply.usage or Usage(), messages, reply.stop)

    def _run(self, batch: Batch, context: Context, approve: Approve) -> Steps[list[ToolResult]]:
        return batch.run(Caller(self, context or NO_CONTEXT, approve), Audience.here(self.listeners))

    def _add(self, source: Iterable[Callable[..., Any] | Tool], prefix: str = "") -> None:
        additions = []
        for tool in map(as_tool, source):
            entry = source.catalog.exact(tool.name) if isinstance(source, FunctionRegistry) else None
            layers = entry.middleware if entry else ()
            own = [under_name(x, tool.name) if prefix else x for x in layers if prefix or x not in self._middleware]
            named = tool.with_options(name=prefix + tool.name) if prefix else tool
            additions.append((named.with_defaults_of(self._defaults), (*self._middleware, *own)))
        self.catalog.add(additions)

    def _of(self, entries: Iterable[Entry]) -> FunctionRegistry:
        part = object.__new__(type(self))
        part.__dict__.update(self.__dict__, catalog=Catalog(self.catalog, entries))
        return part


def _digest(reply: LLMResponse) -> str:
    if not reply.tool_calls:
        return ""
    import hashlib

    calls = [(call.id, call.name, call.as_sent()) for call in reply.tool_calls]
    return hashlib.sha256(ascii([reply.id, reply.content or "", reply.usage, calls]).encode()).hexdigest()[:32]
