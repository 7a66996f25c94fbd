"""The Model Context Protocol's list of tools. It takes any JSON Schema, and has no strict mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fcall.formats.portable import described
from fcall.tools.tool import Tool


def tools(tools: Sequence[Tool], strict: bool) -> list[Any]:
    return [{**described(tool), "inputSchema": tool.parameters} for tool in tools]
