"""The listener that writes traces, and the file to which each event belongs."""

from __future__ import annotations

import hashlib
import os
import re
import time
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from fcall import RunResult, ToolCall
from fcall.events import Event, RunEnded, RunStarted, TextDelta, ToolStarted
from fcall.trace import files
from fcall.trace.records import Recorder
from fcall.trace.stored import line_of


class TraceLogger:
    """Writes each run to `RUN_ID.jsonl` and `RUN_ID.html` in `folder`, event by event.

    Nested runs go in the files of the run around them, and calls that no agent made in `calls-DATE-ID.*`. Agents,
    registries, threads and tasks can share one logger.
    """

    nested = True

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._id = os.urandom(4).hex()
        self._runs: dict[str | None, Recorder] = {}
        self._direct_calls: WeakValueDictionary[str | None, ToolCall] = WeakValueDictionary()

    def page(self, run: RunResult[Any]) -> Path:
        """The page of a run that is not nested in another. Its records lie beside it, with the suffix `.jsonl`."""
        return Path(self._own_stem(run.id) + ".html")

    def __call__(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            return
        recorder = self._runs.get(event.run_id) or Recorder(self._stem(event))
        if isinstance(event, RunStarted):
            self._runs[event.run_id] = recorder
        elif isinstance(event, RunEnded):
            self._runs.pop(event.run_id, None)
        elif isinstance(event, ToolStarted) and event.run_id is None:
            self._direct_calls[event.call.key] = event.call
        for record in recorder.records(event):
            files.append(recorder.stem, line_of(record))

    def _stem(self, event: Event) -> str:
        if parent := self._runs.get(event.parent_run_id):
            return parent.stem
        if event.run_id is None or event.parent_call_key in self._direct_calls:
            return os.path.join(self.folder, f"calls-{time.strftime('%Y-%m-%d')}-{self._id}-{os.getpid()}")
        return self._own_stem(event.run_id)

    def _own_stem(self, run_id: str) -> str:
        # The id of a saved run is whatever its JSON says.
        if not re.fullmatch("[0-9a-f]{32}", run_id):
            run_id = hashlib.sha256(run_id.encode(errors="surrogatepass")).hexdigest()[:32]
        return os.path.join(self.folder, run_id)
