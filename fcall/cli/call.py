"""`fcall call`: run one call."""

from __future__ import annotations

import argparse
import logging
import sys
import traceback
from pathlib import Path

from fcall import ErrorCode, ToolResult
from fcall.cli.asking import add_context, add_yes, approver, context_of
from fcall.cli.targets import add_target, load_registry
from fcall.cli.terminal import printable, prints_to_stderr, show, tell
from fcall.tools.failure import text_of

_NOWHERE = logging.NullHandler()


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("name", metavar="NAME", help="the tool")
    parser.add_argument("arguments", metavar="ARGS", nargs="?", default="{}", help="a JSON object, or - to read one")
    add_context(parser)
    add_yes(parser)


def run(args: argparse.Namespace) -> int:
    registry, context = load_registry(args.target), context_of(args)
    sent = sys.stdin.read() if args.arguments == "-" else args.arguments
    keep_log_off_the_terminal()
    with prints_to_stderr():
        result = registry.call(args.name, sent, context, approver(args, stdin_is_spent=args.arguments == "-"))
    for repair in result.repairs:
        tell(f"repaired: {repair}")
    if result.ok:
        show(result.content)
        for media in result.media:
            tell(f"not shown: {media.mime_type}, {len(media.data):,} bytes")
    else:
        tell(result.content + hidden_cause(result))
    return int(not result.ok)


def hidden_cause(result: ToolResult) -> str:
    """What the model is not told of a failure, for the person who runs the command."""
    error = result.exception
    if error is None or result.error is not ErrorCode.FAILED or text_of(error) in result.content:
        return ""
    where = [f", in {Path(f.filename).name}, line {f.lineno}" for f in traceback.extract_tb(error.__traceback__)[-1:]]
    return printable(f" ({text_of(error)}{''.join(where)})", one_line=True)


def keep_log_off_the_terminal() -> None:
    """Without a handler, Python prints the traceback of each failure, which the command tells in one line."""
    logging.getLogger("fcall").addHandler(_NOWHERE)
