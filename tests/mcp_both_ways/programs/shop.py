"""A target for `fcall serve`, as noisy and as bound to its thread as real ones are."""

import atexit
import os
import sqlite3
import subprocess
import sys
import threading

from fcall import FunctionRegistry, Injected, Media, ToolOutput, tool
from fcall.tools.call import Caller

print("noise at import")
os.write(1, b"raw noise at import\n")
atexit.register(print, "noise at exit")
db = sqlite3.connect(":memory:")
released, holding = threading.Event(), threading.Event()
refunds = []
context = {"user": "ann"}


@tool(name="math.add")
def add(a: int, b: int | None = 0):
    return {"sum": db.execute("select ? + ?", (a, b)).fetchone()[0]}


def noisy():
    print("noise", end="")
    sys.__stdout__.write("buffered noise")
    subprocess.run("echo child noise; cat", shell=True, check=True)
    return "quiet 世界"


@tool(approval=True)
def refund(order: int):
    refunds.append(order)
    return refunds.count(order)


def delegate(order: int, caller: Injected[Caller]):
    return caller.registry.call("refund", {"order": order}, approve=caller.approve).content


def whoami(user: Injected[str]):
    return user


def picture():
    media = [Media(b"png", "image/png"), Media(b"wav", "audio/wav"), Media(b"pdf", "application/pdf", "a b.pdf")]
    return ToolOutput({"shown": 1}, value={"secret": "hunter2"}, media=media)


def leak():
    raise OSError("hunter2")


async def grow(name: str):
    registry.register(lambda: "new", name=name)


def hold():
    holding.set()
    return released.wait(60)


@tool(parallel=True)
def release():
    holding.wait(60)
    released.set()


registry = FunctionRegistry([add, noisy, refund, delegate, whoami, picture, leak, grow, hold, release])
registry.register("late:query", params={})
