"""The `fcall` command.

Each command is a module of this package with `configure(parser)` and `run(args) -> int`, and only the one that is
asked for is imported. An `FcallError` or `OSError` that `run` raises is shown in one line, with exit code 2.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fcall.cli.terminal import tell
from fcall.errors import FcallError

COMMANDS = {
    "list": "Show the tools, their parameters and the size of each schema.",
    "schema": "Print the tools as a provider's JSON.",
    "call": "Run one call.",
    "check": "Property-test the tools.",
    "run": "Let a model work on a prompt with the tools.",
    "diff": "Name the schema changes that break calls which were valid.",
    "serve": "Serve the tools over MCP.",
    "trace": "Show a recorded trace.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit code: 0, 1 for a failure or finding, 2 for a mistake in its use."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not argv:
        tell(_parser("").format_help(), end="")
        return 2
    try:
        args = _parser(argv[0]).parse_args(argv)
        code: int = import_module(f"fcall.cli.{args.command}").run(args)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        tell("")
        return 130
    except BrokenPipeError:  # `fcall schema ... | head`; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (FcallError, OSError) as error:
        file = error.filename if isinstance(error, OSError) else None
        tell(f"fcall: error: {file}: {getattr(error, 'strerror', '')}." if file else f"fcall: error: {error}")
        return 2


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fcall",
        description="Inspect, test and run the functions that you offer to a language model.",
        epilog="A TARGET is module[:name] or path.py[:name]. `fcall COMMAND --help` tells more.",
    )
    if command == "--version":
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=f"fcall {version('fcall-toolkit')}")
    else:
        parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        own = commands.add_parser(name, help=summary, description=summary)
        if name == command:
            import_module(f"fcall.cli.{name}").configure(own)
    return parser
