"""`fcall serve`: the tools as an MCP server."""

from __future__ import annotations

import argparse
import logging
import signal

from fcall.cli.targets import UsageError, add_target, load, load_registry


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add = parser.add_argument
    add("--transport", choices=["stdio", "http"], help="default: stdio, or http if one of its options is given")
    add("--http", dest="transport", action="store_const", const="http", help="short for --transport http")
    add("--host", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, help="default: 8000; 0 takes a free one")
    add("--allow-host", dest="allowed_hosts", action="append", metavar="NAME", help="a name that clients use for it")
    add("--context", metavar="MODULE:NAME", help="injected values: a mapping, or a function of the request")
    add("--name", default="fcall", help="what the server calls itself (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    from fcall.mcp import serve, stdio

    http = {key: value for key in ("host", "port", "allowed_hosts") if (value := getattr(args, key)) is not None}
    if http and args.transport == "stdio":
        raise UsageError("--host, --port and --allow-host are for --transport http.")
    if not 0 <= http.get("port", 0) < 2**16:
        raise UsageError("--port takes a number from 0 to 65535.")
    over_http = bool(http) or args.transport == "http"
    if not over_http:
        stdio.claim()
    registry, context = load_registry(args.target), load(args.context) if args.context else None
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    serve(registry, "http" if over_http else "stdio", context=context, name=args.name, **http)
    return 0
