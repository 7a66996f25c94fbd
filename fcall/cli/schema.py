"""`fcall schema`: the tools as a provider's JSON."""

from __future__ import annotations

import argparse
from typing import get_args

from fcall.cli.targets import UsageError, add_target, load_registry
from fcall.cli.terminal import prints_to_stderr, show_json
from fcall.formats import FormatName
from fcall.plugins import manifest


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--format", choices=get_args(FormatName), default="openai", help="default: %(default)s")
    parser.add_argument("--strict", action="store_true", help="rewrite each schema to the provider's strict subset")
    parser.add_argument("--manifest", action="store_true", help="print a manifest, which loads the tools lazily")


def run(args: argparse.Namespace) -> int:
    if args.manifest and (args.strict or args.format != "openai"):
        raise UsageError("A manifest is for no provider, so --manifest goes without --format and --strict.")
    registry = load_registry(args.target)
    with prints_to_stderr():  # A lazy tool may be imported now.
        exported = manifest(registry) if args.manifest else registry.schemas(args.format, args.strict)
    show_json(exported)
    return 0
