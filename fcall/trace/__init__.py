"""Listeners that record runs: as JSON Lines with an HTML page, or as OpenTelemetry spans."""

from typing import TYPE_CHECKING, Any

from fcall.trace.logger import TraceLogger
from fcall.trace.page import render
from fcall.trace.stored import TraceError, read

if TYPE_CHECKING:
    from fcall.trace.otel import OpenTelemetryListener as OpenTelemetryListener

__all__ = ["TraceError", "TraceLogger", "read", "render"]


def __getattr__(name: str) -> Any:
    if name != "OpenTelemetryListener":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fcall.trace.otel import OpenTelemetryListener

    return OpenTelemetryListener
