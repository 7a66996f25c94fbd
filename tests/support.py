"""What several test modules share."""

import asyncio
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from fcall import FunctionRegistry, LLMResponse, ToolCall

ROOT = Path(__file__).parent.parent
CASES = Path(os.environ.get("FCALL_CASES", ROOT.parent / "shared" / "cases"))


def public_cases(name):
    """The rows of a public data set, which is not part of the project. Skips the test where it is absent."""
    if not (CASES / name).exists():
        pytest.skip(f"the public data set {name} is absent; set FCALL_CASES to its folder")
    return [json.loads(line) for line in (CASES / name).read_text(encoding="utf-8").splitlines()]


def calls(*pairs, **more):
    """A reply with one call for each tool name, or pair of name and arguments."""
    pairs = [(pair, {}) if isinstance(pair, str) else pair for pair in pairs]
    return LLMResponse(None, [ToolCall(f"c{i}", name, sent) for i, (name, sent) in enumerate(pairs)], **more)


def call_once(fn, arguments=None, **options):
    registry = FunctionRegistry()
    registry.register(fn, name="f", **options)
    return registry.call("f", arguments)


class Side:
    """Calls a method or its async twin: `side.run(agent, ...)` is `agent.run(...)` or `agent.arun(...)`."""

    def __init__(self, name):
        self.is_async = name == "async"

    def __getattr__(self, method):
        if self.is_async:
            return lambda target, *args, **kwargs: asyncio.run(getattr(target, "a" + method)(*args, **kwargs))
        return lambda target, *args, **kwargs: getattr(target, method)(*args, **kwargs)


def assert_fit_to_send(messages):
    """What OpenAI asks of a history: each call has one result, straight after it, and valid arguments."""
    json.dumps(messages, ensure_ascii=False).encode()
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            assert message["content"]
            continue
        assert not waiting
        assert message.get("tool_calls") != []
        waiting = [call["id"] for call in message.get("tool_calls", ())]
        assert all(waiting)
        assert len(set(waiting)) == len(waiting)
        assert all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in message.get("tool_calls", ()))
    assert not waiting


def run_python(code, *args, megabytes=None, timeout=120):
    """Run code in a process of its own, under a memory cap if one is given, and return what it printed."""
    cap = f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({megabytes} << 20,) * 2)\n" if megabytes else ""
    command = [sys.executable, "-c", cap + textwrap.dedent(code), *map(str, args)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=environment, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
