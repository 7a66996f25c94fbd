"""`fcall diff`: name the schema changes that break calls which were valid before."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fcall import FunctionRegistry
from fcall.cli.targets import UsageError, add_target, load_registry
from fcall.cli.terminal import printable, show
from fcall.extras import needs
from fcall.formats import FormatName
from fcall.testing.findings import counted
from fcall.tools.schema import Schema, map_children

_SCHEMA_KEYS: dict[str, FormatName] = {
    "input_schema": "anthropic",
    "inputSchema": "mcp",
    "parametersJsonSchema": "gemini",
    "parameters_json_schema": "gemini",
    "parameters": "openai",
}
_NOTES = re.compile(r"\(\w+: .*\)$")
_RULE = re.compile(
    r"(?:\(|, )((?:min|max|exclusive)[A-Za-z]+|multipleOf|uniqueItems|pattern|format): "
    r'(true|-?\d+(?:\.\d+)?(?:e[+-]?\d+)?|"(?:[^"\\]|\\.)*")(?=, |\)$)'
)


@dataclass(frozen=True)
class Exported:
    name: str
    schema: Schema
    format: FormatName
    strict: bool


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD.json", help="what `fcall schema` printed before, in any format")
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    try:
        before = list(_read(json.loads(Path(args.old).read_bytes())))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{args.old} is not what `fcall schema` prints: {error}.") from None
    registry, count = load_registry(args.target), 0
    for old in before:
        for text, example in _breaks(old, registry):
            count += 1
            show(printable(f"{registry[old.name].name if old.name in registry else old.name}: {text}", one_line=True))
            show(f"    was valid: {json.dumps(example, ensure_ascii=False)}")
    show(f"\n{counted(count, 'breaking change')}." if count else "No breaking changes.")
    return int(bool(count))


def _breaks(old: Exported, registry: FunctionRegistry) -> list[tuple[str, Any]]:
    """The tool is exported as it was then, so that what a format rewrites is no change."""
    with needs("testing"):
        from fcall.testing.changes import breaks, simplest_call, tour_of

    tool = next((tool for tool in registry if old.name in (tool.name, tool.wire_name)), None)
    typed = tool is None or "params" not in tool.options
    now = next(_read(registry.subset([old.name]).schemas(old.format, old.strict))) if tool else None
    if now and now.schema == old.schema:
        return []
    try:
        before = tour_of(_restored(old.schema) if old.strict or old.format == "gemini" else old.schema, typed)
    except Exception as error:
        raise UsageError(f"The old schema of {old.name!r} is not valid: {getattr(error, 'message', error)}.") from None
    if not tool or not now:
        return [("the tool was removed", simplest_call(before))]
    after = tour_of(_restored(now.schema) if now.strict else now.schema, typed)
    plain = tour_of(tool.parameters, typed) if old.strict else None
    return [(found.text, found.example) for found in breaks(before, after, plain)]


def _read(data: Any) -> Iterator[Exported]:
    """Raises `ValueError`."""
    entries = data.get("tools") if isinstance(data, dict) else data
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError("it is no list of tools")
    for entry in entries:
        if (declared := entry.get("functionDeclarations", entry.get("function_declarations"))) is not None:
            yield from _read(declared)
            continue
        tool = entry["function"] if isinstance(entry.get("function"), dict) else entry
        key = next((key for key in _SCHEMA_KEYS if key in tool), "parameters")
        schema = tool.get(key, {"type": "object", "properties": {}})
        if not isinstance(tool.get("name"), str) or not isinstance(schema, dict):
            raise ValueError("a tool in it lacks a name or a schema")
        yield Exported(tool["name"], schema, _SCHEMA_KEYS[key], tool.get("strict") is True)


def _restored(schema: Schema) -> Schema:
    """A strict export moves the rules that a provider lacks to the end of a description. They are still enforced."""
    schema = map_children(schema, _restored)
    notes = _NOTES.search(str(schema.get("description", "")))
    for keyword, value in _RULE.findall(notes[0]) if notes else ():
        schema.setdefault(keyword, json.loads(value))
    return schema
