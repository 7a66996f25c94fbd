import importlib
import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from lazy_modules import module  # noqa: F401
from support import ROOT

from fcall import ApprovalRequired, DefinitionError, FunctionRegistry
from fcall.plugins import ManifestError, available, load_manifest, load_plugin, manifest

# ruff: noqa: F811
FIRST = ROOT / "tests" / "data" / "manifest-v1.json"
SHOP = '''
class Node(BaseModel):
    day: datetime.date
    more: list["Node"] = []

@tool(name="树.walk", approval=lambda values: values["depth"] > 1)
def walk(node: Node, depth: int = 1, user: Injected[str] = "u"):
    """Walk a tree."""
    return node.day.year

def refund(order: int, db): return db
def raw(day: datetime.date): return day
class Till:
    def total(self): return 7
till = Till()
half = functools.partial(refund, db="bound")

registry = FunctionRegistry([walk, till.total], timeout=30)
registry.register(refund, approval=True, inject=["db"], retries=2, cache=5)
registry.register(raw, params={"day": {"type": "string"}})
registry.register(half, name="half")
'''


def test_a_manifest_gives_the_same_tools_without_importing_them(module):
    name = module(SHOP)
    eager = importlib.import_module(name).registry
    written = json.loads(json.dumps(manifest(eager)))
    del sys.modules[name]
    lazy = load_manifest(written)
    assert json.dumps(lazy.schemas()) == json.dumps(eager.schemas())
    assert manifest(lazy) == written
    assert name not in sys.modules
    node = {"day": "2027-01-02"}
    assert lazy.call("树.walk", {"node": node}).value == 2027
    for tool, arguments in [("树.walk", {"node": node, "depth": 2}), ("refund", {"order": 1})]:
        with pytest.raises(ApprovalRequired):
            lazy.call(tool, arguments, {"db": 1})
    assert lazy.call("refund", {"order": 1}, {"db": "mine"}, lambda call: True).value == "mine"
    assert lazy.call("raw", node).value == "2027-01-02"
    assert (lazy.call("total").value, lazy.call("half", {"order": 1}).value) == (7, "bound")
    assert {key: lazy["refund"].resolved().options[key] for key in ("timeout", "retries", "cache")} == {
        "timeout": 30,
        "retries": 2,
        "cache": 5,
    }


@pytest.mark.parametrize(("mark", "defaults"), [("", {}), ("", {"approval": False}), ("@tool(approval=False)", {})])
def test_an_old_manifest_does_not_override_a_new_mark(module, mark, defaults):
    name = module(f"{mark}\ndef f(): pass")
    written = manifest(FunctionRegistry([importlib.import_module(name).f], **defaults))
    module("@tool(approval=True)\ndef f(): pass", name)
    with pytest.raises(ApprovalRequired):
        load_manifest(written).call("f")


@pytest.mark.parametrize(
    "options",
    [{"approval": bool}, {"executor": ThreadPoolExecutor()}, {"expose": KeyError}, {"middleware": [print]}],
    ids=lambda options: next(iter(options)),
)
def test_what_a_manifest_cannot_carry_is_refused(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        manifest(FunctionRegistry([json.dumps], **options))


def test_a_function_with_no_import_path_is_refused(module):
    name = module("def f(): pass\nguarded = functools.wraps(f)(lambda: None)\nboxed = [guarded]\ndel guarded")
    for fn in (lambda: None, importlib.import_module(name).boxed[0]):
        with pytest.raises(DefinitionError, match="no import path"):
            manifest(FunctionRegistry([fn]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_one_opens(tmp_path, encoding):
    (path := tmp_path / "tools.json").write_text(FIRST.read_text("utf-8"), encoding)
    registry = load_manifest(path)
    assert registry.call("dedent", {"text": " a"}, approve=lambda call: False).error == "denied"
    assert registry.call("dedent", {"text": " a"}, approve=lambda call: True).value == "a"


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"version": 1', '"version": 2', "Upgrade"),
        ('"version": 1', '"version": "1"', "damaged"),
        ("fcall-manifest", "other", "fcall schema --manifest"),
        ('"defaults"', '"default"', "unknown field"),
        ('"approval"', '"aproval"', "aproval"),
        ('"name": "dedent",', "", "'name' is missing"),
        ('"tools": [', '"tools": [1,', "damaged"),
        ("false", "", "damaged"),
    ],
)
def test_a_damaged_or_newer_manifest_gets_a_clear_error(tmp_path, old, new, says):
    (path := tmp_path / "tools.json").write_text(FIRST.read_text("utf-8").replace(old, new))
    with pytest.raises(ManifestError, match=says):
        load_manifest(path)


def install(folder, package, **points):
    (info := folder / f"{package}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fcall.tools]\n" + "".join(f"{k} = {v}\n" for k, v in points.items()))
    importlib.invalidate_caches()


@pytest.mark.parametrize("offer", ["", ":f", ":listed", ":registry", ":stored"])
def test_only_the_plugin_that_is_named_is_imported(module, tmp_path, offer):
    other, wanted = (
        module("raise SystemExit(3)"),
        module("""
        from fcall.plugins import manifest
        @tool(approval=True)
        def f(): return 1
        listed, registry = [f], FunctionRegistry([f])
        stored = manifest(registry)
    """),
    )
    install(tmp_path, "shop", wanted=wanted + offer, other=other)
    assert {"wanted", "other"} <= set(available())
    assert wanted not in sys.modules
    assert load_plugin("wanted").call("f", approve=lambda call: False).error == "denied"
    with pytest.raises(DefinitionError, match="SystemExit"):
        load_plugin("other")


def test_an_unknown_or_contested_plugin_is_refused(module, tmp_path):
    install(tmp_path, "one", shop=module(""))
    install(tmp_path, "two", shop=module(""))
    with pytest.raises(DefinitionError, match="The plugins are: .*shop"):
        load_plugin("shops")
    with pytest.raises(DefinitionError, match="Several packages"):
        load_plugin("shop")
