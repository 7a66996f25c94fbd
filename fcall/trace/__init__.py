"""Listeners that record runs: as JSON Lines with an HTML page, or as OpenTelemetry spans."""

from typing import TYPE_CHECKING

from fcall.deferred import on_demand
from fcall.trace.logger import TraceLogger
from fcall.trace.page import render
from fcall.trace.stored import TraceError, read

if TYPE_CHECKING:
    from fcall.trace.otel import OpenTelemetryListener as OpenTelemetryListener
else:
    __getattr__, __dir__ = on_demand(__name__, {"otel": ["OpenTelemetryListener"]})

__all__ = ["TraceError", "TraceLogger", "read", "render"]
