import datetime
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from lazy_modules import module  # noqa: F401

from fcall import ApprovalRequired, DefinitionError, FunctionRegistry, Tool

# ruff: noqa: F811
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def lazy(target, params, defaults=None, **options):
    registry = FunctionRegistry([abs], **defaults or {})
    registry.register(target, params=params, **options)
    return registry


def test_nothing_is_imported_until_the_first_call(module, side):
    name = module("def f(x: int): return x + 1")
    registry = lazy(f"{name}:f", {"x": INTEGER}, description="Add one.")
    outer = FunctionRegistry(timeout=9)
    outer.include(registry.subset(["f"]), prefix="p_")
    assert outer.schemas(strict=True)[0]["function"]["description"] == "Add one."
    assert outer["p_f"].parameters["properties"] == {"x": INTEGER}
    assert name not in sys.modules
    assert side.call(outer, "p_f", '{"x": "2"}').value == 3


def test_values_are_typed_and_injected_as_for_an_eager_tool(module, side):
    name = module("""
        @tool(inject="db")
        async def f(day: datetime.date, user: Injected[str], db): return day, user, db
    """)
    registry, context = lazy(f"{name}:f", {"day": STRING}), {"user": "u", "db": "d"}
    assert side.call(registry, "f", {"day": "2027-01-02"}, context).value == (datetime.date(2027, 1, 2), "u", "d")
    assert side.call(registry, "f", {"day": "86400"}, context).error == "invalid_arguments"
    assert side.call(registry, "f", {"day": "2027-01-02", "user": "x"}, context).error == "invalid_arguments"


def test_the_mark_wins_over_defaults_and_register_over_the_mark(module):
    name = module("@tool(approval=True, max_chars=60)\ndef f(): return 'x' * 999")
    registry = lazy(f"{name}:f", {}, {"approval": False, "max_chars": 500})
    outer = FunctionRegistry(approval=False)
    outer.include(registry, prefix="p_")
    for owner, tool in [(registry, "f"), (outer, "p_f")]:
        with pytest.raises(ApprovalRequired):
            owner.call(tool)
        assert len(owner.call(tool, approve=lambda call: True).content) < 100
    assert lazy(f"{name}:f", {}, approval=False).call("f").ok


def test_a_default_holds_where_the_mark_is_silent(module):
    with pytest.raises(ApprovalRequired):
        lazy(module("def f(): pass") + ":f", {}, {"approval": True}).call("f")


def test_a_plain_copy_cannot_get_round_the_mark(module):
    name = module("@tool(approval=True)\ndef f(): return 'ran'")
    registry = FunctionRegistry([Tool(lazy(f"{name}:f", {})["f"], name="copy")])
    assert registry.call("copy", approve=lambda call: False).value is None


def test_what_the_stored_schema_leaves_out_stays_out_of_reach(module):
    name = module("def f(x: int, admin: bool = False, **more): return x, admin")
    registry = lazy(f"{name}:f", {"type": "object", "properties": {"x": INTEGER | {"maximum": 5}}})
    assert registry.call("f", {"x": 5}).value == (5, False)
    assert registry.call("f", {"x": 6}).error == "invalid_arguments"
    assert registry.call("f", {"x": 1, "admin": True}).error == "invalid_arguments"


@pytest.mark.parametrize(
    ("source", "stored", "says"),
    [
        ("def f(y: int = 0): ...", INTEGER, "'x' is gone"),
        ("def f(x: int, y: int): ...", INTEGER, "'y' is now required"),
        ("def f(x: int): ...", STRING, "no longer takes the type string"),
        ("def f(x: int): ...", {"anyOf": [INTEGER, {"type": "null"}]}, "type null"),
        ("def f(x: Injected[int]): ...", INTEGER, "no longer the model's"),
        ("def f(x: Literal['a']): ...", {"enum": ["a", "b"]}, "choices"),
        ("def f(x: list[int]): ...", {"type": "array", "items": STRING}, "'x[]'"),
        (
            "class P(BaseModel):\n  b: int\ndef f(x: P | None): ...",
            {"properties": {"a": INTEGER}, "type": "object"},
            "x.b",
        ),
    ],
)
def test_a_schema_that_no_longer_fits_fails_alone(module, source, stored, says):
    registry = lazy(module(source) + ":f", {"x": stored})
    result = registry.call("f", {"x": 1})
    assert result.error == "failed"
    assert "no longer fits" in result.content
    assert says in result.content
    assert registry.call("abs", {"x": -1}).value == 1


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("raise RuntimeError('hunter2')", "RuntimeError"),
        ("raise ValueError('hunter2')", "ValueError"),
        ("raise ToolError('hunter2')", "ToolError"),
        ("raise SystemExit('hunter2')", "SystemExit"),
        ("key = 'hunter2' +", "SyntaxError"),
        ("import absent_dependency", "absent_dependency"),
        ("def g(): ...", "'f' was not found"),
        ("f = 'hunter2'", "not a valid tool"),
        ("def f(x: 'hunter2'): ...", "not a valid tool"),
    ],
)
def test_a_failed_import_is_a_result_without_secrets_and_can_be_mended(module, side, source, says, caplog):
    name = module(source)
    registry = lazy(f"{name}:f", {})
    result = side.call(registry, "f")
    assert (result.error, says in result.content, "hunter2" in result.content) == ("failed", True, False)
    assert result.exception.__cause__
    assert name in caplog.text
    assert len(registry.schemas()) == 2
    module("def f(): return 1", name)
    assert side.call(registry, "f").value == 1


def test_threads_that_call_first_together_share_one_tool(module):
    registry = lazy(module("time.sleep(0.05)\ndef f(): pass") + ":f", {})
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: registry["f"].resolved(), range(4)))) == 1


def test_without_a_stored_schema_export_imports(module):
    registry = lazy(module("def f(x: int):\n  'Text.'") + ":f", None)
    assert (registry["f"].description, registry["f"].parameters["required"]) == ("Text.", ["x"])
    with pytest.raises(DefinitionError, match="no stored schema"):
        lazy("absent_module:f", None).schemas()


@pytest.mark.parametrize("target", ["os.getcwd", "os:", ":f", ".a:f", "a b:f", "a:f()", "a:f\n"])
def test_a_malformed_path_is_refused_at_once(target):
    with pytest.raises(DefinitionError, match="package.module:function"):
        lazy(target, {})
