"""`fcall trace FILE`: render a saved trace as its HTML page."""

from __future__ import annotations

import argparse
import sys
import webbrowser
from pathlib import Path

from fcall.cli.targets import UsageError
from fcall.cli.terminal import show
from fcall.trace import render
from fcall.trace.files import private
from fcall.trace.page import MARK


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="a .jsonl file that TraceLogger wrote")
    parser.add_argument(
        "-o", "--output", metavar="PAGE", type=Path, help="the page to write, or - (default: FILE with .html)"
    )
    parser.add_argument("--open", action="store_true", help="show the page in a browser")


def run(args: argparse.Namespace) -> int:
    html = render(args.file).encode()
    if str(args.output) == "-":
        sys.stdout.buffer.write(html)
        return 0
    page = args.output or args.file.with_suffix(".html")
    if page.exists() and page.samefile(args.file):
        raise UsageError(f"The page would replace the trace {args.file}. Name another with --output.")
    if page.exists() and not args.output and not _is_replaceable(page):
        raise UsageError(f"{page} exists and is not the page of a trace. Name another with --output.")
    with open(page, "wb", opener=private) as file:
        file.write(html)
    show(str(page))
    if args.open:
        webbrowser.open(page.absolute().as_uri())
    return 0


def _is_replaceable(page: Path) -> bool:
    with page.open("rb") as file:
        start = file.read(200)
    return not start or MARK in start
