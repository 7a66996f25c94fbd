"""What a call needs from the person at the terminal: its context, and approval."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from typing import Any

from fcall import PendingCall
from fcall.cli.targets import UsageError, load
from fcall.cli.terminal import printable, tell

_TERMINAL = "CON" if sys.platform == "win32" else "/dev/tty"


def add_context(parser: argparse.ArgumentParser) -> None:
    about = "values for Injected parameters: a JSON object, or module:name or path.py:name of a mapping"
    parser.add_argument("--context", help=about)


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-y", "--yes", action="store_true", help="approve every call without asking")


def context_of(args: argparse.Namespace) -> Mapping[str, Any] | None:
    if args.context is None:
        return None
    try:
        context = json.loads(args.context) if args.context.lstrip().startswith(("{", "[")) else load(args.context)
    except ValueError as error:
        raise UsageError(f"--context is not valid JSON: {error}.") from None
    if not isinstance(context, Mapping):
        raise UsageError(f"--context takes a mapping from names to values, not {type(context).__name__}.")
    return context


def approver(args: argparse.Namespace, *, stdin_is_spent: bool) -> Callable[[PendingCall], bool | str]:
    def ask(call: PendingCall) -> bool | str:
        """The arguments are shown whole, as they are after repair. The end of input is a no."""
        tell(printable(f"Allow {call.name}({call.text})? [y/N] ", one_line=True), end="")
        answer, is_echoed = "", False
        with suppress(OSError, UnicodeError), open(_TERMINAL) if stdin_is_spent else nullcontext(sys.stdin) as source:
            answer, is_echoed = (source.readline(), source.isatty()) if source else ("", False)
        if not (answer and is_echoed):
            tell(answer.strip() or "no answer")
        return answer.strip().lower() in ("y", "yes") or "The user did not allow it."

    return (lambda call: True) if args.yes else ask
