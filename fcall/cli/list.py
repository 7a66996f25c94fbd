"""`fcall list`: the tools, their parameters and the size of each schema."""

from __future__ import annotations

import argparse
import json
from typing import Any

from fcall import Tool
from fcall.cli.targets import add_target, load_registry
from fcall.cli.terminal import printable, show
from fcall.testing.findings import counted
from fcall.tools.refusal import shorten
from fcall.tools.schema import DECIMAL_PATTERN, definition_name


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)


def run(args: argparse.Namespace) -> int:
    registry = load_registry(args.target)
    sizes = [len(_compact(entry).encode()) for entry in registry.schemas()]
    for tool, size in zip(registry, sizes, strict=True):
        approval = ", needs approval" if tool.options.get("approval") else ""
        show(printable(f"{tool.name}({_parameters(tool)})  [{size:,} bytes{approval}]", one_line=True))
        if tool.description:
            show("    " + shorten(" ".join(tool.description.split("\n\n")[0].split()), 116))
    show(f"\n{counted(len(sizes), 'tool')}, {sum(sizes):,} bytes".lstrip("" if sizes else "\n"))
    return 0


def _parameters(tool: Tool) -> str:
    schema, written = tool.parameters, []
    for name, node in schema.get("properties", {}).items():
        default = f" = {_compact(node['default'])}" if isinstance(node, dict) and "default" in node else ""
        mark = "" if default or name in schema.get("required", ()) else "?"
        written.append(f"{name}{mark}: {shorten(_type(node), 60)}{default}")
    return ", ".join(written + ["..."] * bool(schema.get("additionalProperties")))


def _type(node: Any) -> str:
    if not isinstance(node, dict):
        return "any"
    if choices := [node["const"]] if "const" in node else node.get("enum"):
        return " | ".join(map(_compact, choices))
    if branches := node.get("anyOf") or node.get("oneOf"):
        return " | ".join(dict.fromkeys(map(_type, branches)))
    kinds = node.get("type", definition_name(node) or "any")
    special = {
        "array": f"[{', '.join(map(_type, node.get('prefixItems') or [node.get('items')]))}]",
        "string": "decimal" if node.get("pattern") == DECIMAL_PATTERN else node.get("format", "string"),
    }
    return " | ".join(special.get(kind, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds))


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
