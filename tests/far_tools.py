"""Tools that worker processes import."""

import asyncio
import datetime
import itertools
import os
import signal
import threading
import time
from pathlib import Path

from fcall import Media, ToolError, ToolOutput


class Declined(ToolError):
    def __init__(self, card, reason):
        super().__init__(f"{card}: {reason}")


class Locked(LookupError):
    def __init__(self, text):
        super().__init__(text)
        self.lock = threading.Lock()


class Unreadable:
    def __reduce__(self):
        return int, ("hunter2",)


def where(day: datetime.date):
    return os.getpid(), day.year


async def later(x: int):
    await asyncio.sleep(0)
    return ToolOutput(x, media=[Media(b"png", "image/png")])


def endless():
    yield from itertools.count()


async def streamed():
    yield 1
    yield 2


def fail(how: str):
    if how == "author":
        raise ValueError("Give a later day.")
    if how == "library":
        int("hunter2")
    raise {"odd": Declined("visa", "expired"), "locked": Locked("hunter2"), "exit": SystemExit("hunter2")}[how]


def give(what: str):
    return {"lock": threading.Lock(), "unreadable": Unreadable()}[what]


def take(thing):
    return "ran"


def note(path: str, die_until: int = 0):
    with open(path, "a") as file:
        file.write("x")
    if len(Path(path).read_text()) <= die_until:
        os.kill(os.getpid(), signal.SIGKILL)
    return "noted"


def slow(seconds: float):
    time.sleep(seconds)


def note_and_stay(path: str):
    note(path)
    time.sleep(60)
