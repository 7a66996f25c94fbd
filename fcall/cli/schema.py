"""`fcall schema`: the tools as a provider's JSON."""

from __future__ import annotations

import argparse
from typing import get_args

from fcall.cli.targets import add_target, load_registry
from fcall.cli.terminal import show_json
from fcall.formats import FormatName


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--format", choices=get_args(FormatName), default="openai", help="default: %(default)s")
    parser.add_argument("--strict", action="store_true", help="rewrite each schema to the provider's strict subset")


def run(args: argparse.Namespace) -> int:
    show_json(load_registry(args.target).schemas(args.format, args.strict))
    return 0
