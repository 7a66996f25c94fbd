"""Submit work to Dask so that it starts at most once. It is imported only when `executor=` is a Dask object.

Dask takes tasks for pure functions: it merges equal ones, and computes again what a dead worker held. So each call has
a key of its own, and claims it on the scheduler before it starts.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from distributed import Client, get_client
from distributed.cfexecutor import ClientExecutor


def is_dask(executor: object) -> bool:
    return isinstance(executor, (Client, ClientExecutor))


def submit_once(executor: Any, work: Callable[[], Any]) -> Future[Any]:
    pool: Any = executor.get_executor() if isinstance(executor, Client) else executor  # type: ignore[no-untyped-call]
    key = f"fcall-{uuid.uuid4().hex}"
    future: Future[Any] = pool.submit(partial(_run_once, key, work), key=key, pure=False, retries=0)
    return future


def _run_once(key: str, work: Callable[[], Any]) -> Any:
    if not get_client().run_on_scheduler(_claim, key):  # type: ignore[no-untyped-call]
        raise RuntimeError("This call began on a worker that was lost. It is not run again.")
    return work()


def _claim(key: str, dask_scheduler: Any) -> bool:
    """The claim is kept with the task, so the scheduler forgets both together."""
    task = dask_scheduler.tasks.get(key)
    if task is None or "fcall_started" in (task.metadata or ()):
        return False
    task.metadata = {**(task.metadata or {}), "fcall_started": True}
    # If this worker dies, the task fails at once, and does not wait for another worker only to be refused there.
    task.suspicious = dask_scheduler.allowed_failures
    return True
