"""Find a type that a module gives to type checkers alone."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from typing import Any


def for_type_checkers(name: str, global_names: dict[str, Any]) -> Any:
    """What a module imports or assigns as `name` under `if TYPE_CHECKING:`. Raises `NameError` if it does neither.

    Only the statements that the name needs are run, and the module is left as it is.
    """
    source = "".join(linecache.getlines(global_names.get("__file__") or "", global_names))
    statements: dict[str, ast.stmt] = {}
    for block in ast.parse(source).body:
        if isinstance(block, ast.If) and ast.unparse(block.test).rpartition(".")[2] == "TYPE_CHECKING":
            statements.update(each for statement in block.body for each in _bindings(statement))
    names = dict(global_names)

    def run(wanted: str) -> None:
        if wanted not in names and (statement := statements.pop(wanted, None)):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    run(node.id)
            code = ast.fix_missing_locations(ast.Module([statement], []))
            exec(compile(code, "<annotation>", "exec"), names)

    run(name)
    if name not in names:
        raise NameError(f"name {name!r} is not defined")
    return names[name]


def _bindings(statement: ast.stmt) -> Iterator[tuple[str, ast.stmt]]:
    """Each name that an import or an alias binds, with a statement that binds it alone."""
    match statement:
        case ast.Import(aliases):
            yield from ((alias.asname or alias.name.partition(".")[0], ast.Import([alias])) for alias in aliases)
        case ast.ImportFrom(module, aliases, level):
            yield from ((alias.asname or alias.name, ast.ImportFrom(module, [alias], level)) for alias in aliases)
        case ast.Assign([ast.Name(name) as target], value) | ast.AnnAssign(ast.Name(name) as target, _, value) if value:
            yield name, ast.Assign([target], value)
