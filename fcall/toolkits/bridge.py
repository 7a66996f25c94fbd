"""Tools as the functions of sandboxed code: their names, their signatures, and the values that cross."""

from __future__ import annotations

import builtins
import json
import keyword
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NoReturn

from fcall import Tool, ToolResult

MOST_CHARS = 10_000_000
_MOST_BITS = 100_000
_DEEPEST = 100
_SCALARS = (type(None), str, bytes, int, float, Decimal, date, time, timedelta, PurePath)
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None", "object": "dict"}


def by_function_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    """`math.sqrt` becomes `math_sqrt`, and `sum` becomes `sum_`. A tool whose own name will do always has it."""
    functions: dict[str, Tool] = {}
    listed = [(tool, _identifier(tool.name)) for tool in tools]
    exact = {name for tool, name in listed if name == tool.name}
    for tool, name in listed:
        while name != tool.name and (name in exact or name in functions):
            name += "_"
        functions[name] = tool
    return functions


def _identifier(name: str) -> str:
    name = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name))
    name = name if name.isidentifier() else "_" + name
    return name + "_" if keyword.iskeyword(name) or hasattr(builtins, name) else name


def signature(name: str, tool: Tool) -> str:
    """One line that teaches a model the function, which it may know from nowhere else."""
    schema = tool.parameters
    returns = tool.signature.returns
    arrow = f" -> {returns.__name__}" if returns in (str, int, float, bool) else ""
    notes = [f"{key}: {text}" for key, one in _properties(schema).items() if (text := _note(one))]
    about = " ".join(" ".join([tool.description, *notes]).split())
    return f"{name}({_fields(schema, schema.get('$defs', {}))}){arrow}" + (f"  # {about}" if about else "")


def _properties(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    properties: Mapping[str, Any] = schema.get("properties", {})
    return properties


def _note(schema: Any) -> str:
    return str(schema.get("description", "")) if isinstance(schema, dict) else ""


def _fields(schema: Mapping[str, Any], definitions: Mapping[str, Any], quote: bool = False) -> str:
    fields = []
    for key, one in _properties(schema).items():
        default = repr(one["default"]) if isinstance(one, dict) and "default" in one else "..."
        optional = "" if key in schema.get("required", ()) else f" = {default}"
        fields.append(f"{repr(key) if quote else key}: {_type(one, definitions)}{optional}")
    return ", ".join(fields)


def _type(schema: Any, definitions: Mapping[str, Any]) -> str:
    if not isinstance(schema, dict):
        return "Any"
    if "$ref" in schema:  # Leaving out what is being written out ends a recursive type.
        name = schema["$ref"].rpartition("/")[2]
        return _type(definitions.get(name), {key: one for key, one in definitions.items() if key != name})
    if "enum" in schema or "const" in schema:
        return " | ".join(map(repr, schema.get("enum") or [schema.get("const")]))
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(_type(one, definitions) for one in choices)
    kind = schema.get("type", "")
    if isinstance(kind, list):
        return " | ".join(_type(schema | {"type": one}, definitions) for one in kind)
    if kind == "array":
        return f"list[{_type(schema.get('items'), definitions)}]"
    if _properties(schema):
        return f"{{{_fields(schema, definitions, quote=True)}}}"
    return _TYPES.get(kind, "Any") + (f" ({schema['format']})" if "format" in schema else "")


def arguments_of(tool: Tool, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments by name, not yet validated. Raises `TypeError`, for the code to see."""
    arguments: dict[str, Any] = {}
    if by_position:
        names = list(_properties(tool.parameters))
        if (variadic := tool.signature.variadic) and variadic.name in names[: len(by_position)]:
            at = names.index(variadic.name)
            by_position = [*by_position[:at], by_position[at:]]
        if len(by_position) > len(names):
            raise TypeError(f"{tool.name} takes at most {len(names)} positional arguments: {', '.join(names)}")
        arguments = dict(zip(names, by_position, strict=False))
        if twice := arguments.keys() & by_name.keys():
            raise TypeError(f"{tool.name} got multiple values for argument {min(twice)!r}")
    checked: dict[str, Any] = plain({**arguments, **by_name}, _no_object)
    return checked


def plain(value: Any, otherwise: Callable[[Any], Any]) -> Any:
    """A value from the sandbox as data of bounded size. `otherwise` gets what is no data. Raises `TypeError`.

    `x = [x, x]`, sixty times over, is small in the sandbox and endless as JSON.
    """
    room = MOST_CHARS

    def convert(value: Any, depth: int) -> Any:
        nonlocal room
        bits = value.bit_length() if isinstance(value, int) else 0
        room -= len(value) + 20 if isinstance(value, (str, bytes)) else bits // 3 + 20
        if room < 0 or bits > _MOST_BITS or depth > _DEEPEST:
            raise TypeError("the value is too large, or nested too deep, to leave the sandbox")
        if isinstance(value, _SCALARS):
            return value
        if isinstance(value, (list, tuple, set, frozenset, deque)):
            items = [convert(item, depth + 1) for item in value]
            return tuple(items) if isinstance(value, Hashable) else items
        members = value if isinstance(value, dict) else getattr(value, "attributes", None)  # of the code's own classes
        if members is None:
            return otherwise(value)
        return {convert(key, depth + 1): convert(item, depth + 1) for key, item in members.items()}

    return convert(value, 0)


def _no_object(value: Any) -> NoReturn:
    raise TypeError("a tool takes only data, such as text, numbers, lists and dicts")


def value_of(result: ToolResult) -> Any:
    """What the model would have read, as data where that is JSON. Raises `RuntimeError`, for the code to see."""
    if not result.ok:
        raise RuntimeError(result.content)
    is_text = isinstance(result.value, str)
    if is_text and result.content == (result.value or "(empty)"):
        return str.__str__(result.value)
    try:
        return json.loads(result.content, parse_constant=str)
    except ValueError:
        # Half of a list, handed over as text, would be counted and sliced as if nothing were wrong.
        if not is_text and (cut := re.search(r"\n\[(cut: [^\n]*)\]\Z", result.content)):
            raise RuntimeError(f"The call ran, but its result was {cut[1]}. Ask for less.") from None
        return result.content
