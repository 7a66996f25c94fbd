"""`fcall check`: property-test the tools."""

from __future__ import annotations

import argparse
import json
import shlex
from dataclasses import replace

from fcall.cli.asking import add_context, context_of
from fcall.cli.targets import UsageError, add_target, load_registry
from fcall.cli.terminal import printable, prints_to_stderr, show, tell
from fcall.extras import needs
from fcall.testing.findings import Finding, counted


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--run", action="store_true", help="also call each tool that needs no approval, for real")
    parser.add_argument("--examples", type=int, default=100, metavar="N", help="inputs for each tool (default: 100)")
    parser.add_argument("--timeout", type=float, default=5, metavar="S", help="when a call hangs (default: 5 seconds)")
    parser.add_argument("--waive", action="append", default=[], metavar="TOOL:RULE", help="let a tool break a rule")
    add_context(parser)


def run(args: argparse.Namespace) -> int:
    with needs("testing"):
        from fcall.testing.checking import examine

    registry, waive = load_registry(args.target), dict[str, list[str]]()
    for name, _, rule in (waiver.rpartition(":") for waiver in args.waive):
        if not name:
            raise UsageError(f"--waive takes TOOL:RULE, not {rule!r}.")
        waive.setdefault(name, []).append(rule)
    if not len(registry):
        raise UsageError(f"{args.target} has no tools to check.")
    findings: list[Finding] = []
    with prints_to_stderr():
        examined = examine(registry, args.run, context_of(args), args.examples, waive, args.timeout)
        for number, (tool, done) in enumerate(examined, 1):
            verdict = "; ".join([counted(len(done.findings), "finding") if done.findings else "ok", *done.notes])
            tell(printable(f"[{number}/{len(registry)}] {tool.name}: {verdict}", one_line=True))
            findings += done.findings
    for finding in findings:
        show(f"\n{replace(finding, reproduce=_command(finding, args))}")
    show(f"\n{counted(len(findings), 'finding')} in {counted(len(registry), 'tool')}.")
    return int(bool(findings))


def _command(finding: Finding, args: argparse.Namespace) -> str:
    context = ["--context", args.context] if args.context else []
    if finding.is_static:
        return shlex.join(["fcall", "check", args.target, *["--run", *context] * (finding.rule == "context")])
    return shlex.join(["fcall", "call", args.target, finding.tool, json.dumps(finding.input), *context])
