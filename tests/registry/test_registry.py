import re
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support import assert_fit_to_send, calls

from fcall import (
    Caller,
    DefinitionError,
    FunctionRegistry,
    Injected,
    LLMResponse,
    ModelError,
    Tool,
    ToolCall,
    ToolError,
    tool,
)
from fcall.events import ToolFinished, ToolStarted


def echo(text: str = "") -> str:
    return text


def names(registry):
    return [tool.name for tool in registry]


def test_register_returns_what_it_was_given_so_it_decorates():
    registry = FunctionRegistry()

    @registry.register
    def a(): ...

    @registry.register(name="c", timeout=1)
    def b(): ...

    made = Tool(echo)
    assert registry.register(made) is made is registry["echo"]
    assert (names(registry), len(registry), "c" in registry, "b" in registry) == (["a", "c", "echo"], 3, True, False)
    assert registry["c"].fn is b


def test_a_name_taken_twice_raises_unless_it_is_replaced():
    registry = FunctionRegistry([echo])
    registry.register(echo, "a.b")
    for name in ("echo", registry["a.b"].wire_name):
        with pytest.raises(DefinitionError, match="taken"):
            registry.register(lambda: 1, name)
    registry.register(lambda: 1, "echo", replace=True)
    assert (names(registry), registry.call("echo").value) == (["echo", "a.b"], 1)


def test_register_wins_over_the_mark_and_the_mark_over_the_registry():
    @tool(timeout=2, max_chars=2, approval=False)
    def f(): ...

    registry = FunctionRegistry(timeout=3, max_chars=3, parallel=True, approval=True)
    registry.register(f, timeout=1)
    assert dict(registry["f"].options) == {"timeout": 1, "max_chars": 2, "parallel": True, "approval": False}
    with pytest.raises(DefinitionError, match="cache"):
        FunctionRegistry(cache=True)


def test_any_name_has_a_legal_wire_name_of_its_own():
    odd = ["股票查询", "天气", "math.sqrt", "math_sqrt", "math sqrt", "1st", "x" * 80, "x" * 81, "-"]
    registry = FunctionRegistry(Tool(lambda name=name: name, name=name) for name in odd)
    wire = [schema["function"]["name"] for schema in registry.schemas()]
    assert len(set(wire)) == len(odd)
    for name, wire_name in zip(odd, wire, strict=True):
        assert re.fullmatch(r"[A-Za-z_][\w-]{0,63}", wire_name, re.A)
        assert wire_name == Tool(echo, name=name).wire_name
        assert [registry.call(sent).value for sent in (name, wire_name, wire_name.upper())] == [name] * 3


def test_letter_case_resolves_only_where_one_tool_matches():
    result = FunctionRegistry([Tool(echo, name="get"), Tool(echo, name="Get")]).call("GET")
    assert result.error == "unknown_tool"
    assert "get, Get" in result.content
    with pytest.raises(ToolError, match="GET"):
        result.unwrap()


def test_include_adds_marked_members_and_evaluates_no_property():
    class Base:
        @tool
        def first(self):
            return self

    class Service(Base):
        @tool
        @classmethod
        def second(cls): ...

        @staticmethod
        @tool(name="third")
        def static(): ...

        def unmarked(self): ...

        @property
        def trap(self):
            raise AssertionError

    module = types.ModuleType("module")
    module.a = module.alias = tool(name="a")(lambda: 1)
    registry, service = FunctionRegistry(), Service()
    registry.include(service, prefix="s_")
    registry.include(module)
    assert names(registry) == ["s_first", "s_second", "s_third", "a"]
    assert registry.call("s_first").value is service
    with pytest.raises(DefinitionError, match="no @tool member"):
        registry.include(object())


def test_an_included_registry_keeps_its_options_and_middleware_and_comes_whole_or_not_at_all():
    source = FunctionRegistry([Tool(echo, name="a"), echo], approval=True, middleware=[lambda call, proceed: "wrapped"])
    registry = FunctionRegistry([echo], approval=False)
    with pytest.raises(DefinitionError):
        registry.include(source)
    assert names(registry) == ["echo"]
    registry.include(source, "x_")
    assert [registry.call("x_a", approve=lambda _, yes=yes: yes).value for yes in (True, False)] == ["wrapped", None]


def test_a_subset_neither_calls_nor_names_the_other_tools():
    registry = FunctionRegistry([echo, Tool(echo, name="secret")])
    part = registry.subset(["echo"])
    assert part.call("SECRET").error == part.call("secret").error == "unknown_tool"
    assert "secret" not in part.call("secre").content + str(part.schemas())
    with pytest.raises(DefinitionError, match="ecko"):
        registry.subset(["ecko"])


def test_changing_a_subset_leaves_the_whole_alone():
    registry = FunctionRegistry([echo, Tool(echo, name="other")])
    part = registry.subset(["echo", "other"])
    part.register(lambda: "own", "echo", replace=True)
    part.unregister("other")
    assert (names(part), part.call("ECHO").value) == (["echo"], "own")
    assert (names(registry), registry.call("echo").value) == (["echo", "other"], "")


def test_a_tool_removed_during_a_reply_is_unknown_from_then_on():
    registry = FunctionRegistry([echo])
    registry.register(lambda: registry.unregister("echo"), "remove")
    assert [r.error for r in registry.respond(calls("echo", "remove", "echo")).results] == [None, None, "unknown_tool"]


def test_of_one_reply_at_most_256_calls_run():
    turn = FunctionRegistry([echo]).respond(calls(*["echo"] * 2000))
    assert [result.error for result in turn.results] == [None] * 256 + ["not_run"] * 1744
    assert_fit_to_send(turn.messages)


def test_a_missing_context_entry_raises_before_any_call_runs():
    ran = []

    def needs(user: Injected[str]): ...

    registry = FunctionRegistry([Tool(lambda: ran.append(1), name="first"), needs])
    with pytest.raises(DefinitionError, match="user"):
        registry.respond(calls("first", "needs"))
    assert not ran


def test_ids_names_and_arguments_go_back_in_a_form_that_providers_take(side):
    sent = [
        ("", "echo", "{text: 'a'}"),
        ("x", "没有", '{"text": "cut'),
        ("x", "echo", {"text": "\ud800"}),
        (None, "", 3),
    ]
    turn = side.respond(FunctionRegistry([echo]), LLMResponse("Hm\ud800", [ToolCall(*call) for call in sent]))
    assert_fit_to_send(turn.messages)
    functions = [call["function"] for call in turn.messages[0]["tool_calls"]]
    assert [function["arguments"] for function in functions] == ['{"text":"a"}', "{}", "{}", "{}"]
    assert all(re.fullmatch(r"[\w-]+", function["name"], re.A) for function in functions)


def test_a_reply_that_was_cut_off_does_not_run_its_last_call():
    registry = FunctionRegistry([echo])
    results = registry.respond(calls("echo", ("echo", ""), stop="length")).results
    assert [result.error for result in results] == [None, "not_run"]
    assert "token limit" in results[1].content
    with pytest.raises(ModelError) as caught:
        registry.respond(LLMResponse("Half a", stop="length"))
    assert (caught.value.text, caught.value.run) == ("Half a", None)
    with pytest.raises(ModelError, match="refused"):
        registry.respond(calls("echo", stop="refusal"))


def test_listeners_hear_of_every_call_and_cannot_break_one(side, caplog):
    heard = []

    async def listen(event):
        heard.append(event)

    registry = FunctionRegistry([echo], listeners=[lambda event: 1 / 0, listen])
    turn = side.respond(registry, calls("ECHO", "nothing"))
    assert [(type(event), event.name) for event in heard] == [
        (kind, name) for name in ("echo", "nothing") for kind in (ToolStarted, ToolFinished)
    ]
    assert [event.result for event in heard[1::2]] == turn.results
    assert "ZeroDivisionError" in caplog.text


def test_threads_register_and_call_at_once():
    registry, start = FunctionRegistry([echo]), threading.Barrier(6)

    def work(number):
        start.wait()
        for turn in range(60):
            name = f"t{number}.{turn}"
            registry.register(echo, name)
            registry.register(echo, "shared", replace=True)
            assert registry.subset([name, "shared"]).call(name.upper(), {"text": name}).value == name
            assert registry.call("shared").ok
            assert name in names(registry)
            assert registry.schemas()
            registry.unregister(name)
            assert registry.call(name).error == "unknown_tool"

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    finally:
        sys.setswitchinterval(interval)
    assert names(registry) == ["echo", "shared"]


NAMES = st.sampled_from(["a", "A", "b", "a.b", "查"])


class RegistryAgainstADict(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.registry, self.model = FunctionRegistry(), {}
        self.part, self.kept = self.registry.subset([]), []

    @rule(name=NAMES, value=st.integers(), replace=st.booleans())
    def register(self, name, value, replace):
        if name in self.model and not replace:
            with pytest.raises(DefinitionError):
                self.registry.register(lambda: value, name)
        else:
            self.registry.register(lambda: value, name, replace=replace)
            self.model[name] = value

    @rule(name=NAMES)
    def unregister(self, name):
        if self.model.pop(name, None) is None:
            with pytest.raises(KeyError):
                self.registry.unregister(name)
        else:
            self.registry.unregister(name)
            self.kept = [kept for kept in self.kept if kept != name]

    @rule(wanted=st.lists(NAMES, unique=True))
    def subset(self, wanted):
        self.kept = [name for name in wanted if name in self.model]
        self.part = self.registry.subset(self.kept)

    @rule(name=NAMES | st.just("B"))
    def call(self, name):
        for registry, known in ((self.registry, list(self.model)), (self.part, self.kept)):
            meant = [name] if name in known else [other for other in known if other.lower() == name.lower()]
            result = registry.call(name)
            assert (result.value, result.error) == ((self.model[meant[0]], None) if meant else (None, "unknown_tool"))

    @invariant()
    def lists_agree(self):
        for registry, known in ((self.registry, list(self.model)), (self.part, self.kept)):
            assert (names(registry), len(registry)) == (known, len(known))
            assert [s["function"]["name"] for s in registry.schemas()] == [tool.wire_name for tool in registry]


TestRegistryAgainstADict = RegistryAgainstADict.TestCase
TestRegistryAgainstADict.settings = settings(max_examples=40, stateful_step_count=30)


def test_watchers_hear_of_changes_until_they_stop():
    registry, sizes = FunctionRegistry(), []
    stop = registry.watch(lambda: sizes.append(len(registry)))
    registry.register(echo)
    registry.unregister("echo")
    stop()
    registry.register(echo)
    assert sizes == [1, 0]


def test_a_tool_can_learn_how_its_call_came_in():
    def relay(caller: Injected[Caller | None]):
        return caller.context["user"], caller.hides("ECHO"), caller.hides("unheard_of"), len(caller.registry)

    registry = FunctionRegistry([echo, relay])
    assert registry.call("relay", {}, {"user": "ann"}).value == ("ann", False, False, 2)
    assert registry.subset(["relay"]).subset(["relay"]).call("relay", {}, {"user": 1}).value == (1, True, False, 1)
