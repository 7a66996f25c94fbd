"""`fcall run`: let a model work on a prompt, and show its calls as they happen."""

from __future__ import annotations

import argparse
import copy
import sys

from fcall import FunctionCallingAgent, RunStopped
from fcall.cli.asking import add_context, add_yes, approver, context_of
from fcall.cli.call import hidden_cause, keep_log_off_the_terminal
from fcall.cli.targets import UsageError, add_target, load, registry_of
from fcall.cli.terminal import printable, prints_to_stderr, show, tell
from fcall.events import Event, ModelReplied, ToolFinished, ToolStarted
from fcall.tools.encoding import encode
from fcall.tools.refusal import shorten


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("prompt", metavar="PROMPT", help="the request, or - to read it")
    parser.add_argument("--model", help="provider:model, such as openai:gpt-5; an agent brings its own")
    parser.add_argument("--instructions", help="the system prompt")
    parser.add_argument("--max-depth", type=int, metavar="N", help="the most rounds of calls (default: 10)")
    add_context(parser)
    add_yes(parser)


def run(args: argparse.Namespace) -> int:
    agent, context = _agent(args), context_of(args)
    prompt = sys.stdin.read() if args.prompt == "-" else args.prompt
    approve = approver(args, stdin_is_spent=args.prompt == "-")
    keep_log_off_the_terminal()
    try:
        with prints_to_stderr():
            output = agent.run(prompt, context=context, approve=approve).output
    except RunStopped as stop:
        tell(f"fcall: the run stopped: {stop}")
        return 1
    show(output if isinstance(output, str) else encode(output, sys.maxsize))
    return 0


def _agent(args: argparse.Namespace) -> FunctionCallingAgent[object]:
    source = load(args.target)
    is_agent = isinstance(source, FunctionCallingAgent)
    if not is_agent and not args.model:
        raise UsageError("Give --model provider:model, or a target that is an agent.")
    depth = args.max_depth if args.max_depth is not None else source.max_depth if is_agent else 10
    made = FunctionCallingAgent[object](args.model or source.model, registry_of(source), max_depth=depth)
    agent = copy.copy(source) if is_agent else made
    agent.model, agent.max_depth = made.model, made.max_depth
    agent.instructions = args.instructions or agent.instructions
    agent.listeners = [*agent.listeners, _report]
    return agent


def _report(event: Event) -> None:
    if isinstance(event, ModelReplied) and event.response.tool_calls and event.response.content:
        tell(printable(event.response.content.strip(), one_line=True))
    elif isinstance(event, ToolStarted):
        sent = event.call.raw if isinstance(event.call.raw, str) else event.call.text
        tell(printable(f"-> {shorten(event.name, 100)}({shorten(sent, 300)})", one_line=True))
    elif isinstance(event, ToolFinished):
        content = shorten(event.result.content + hidden_cause(event.result), 300)
        tell(printable(f"<- {shorten(event.name, 100)}: {content}  [{event.seconds:.2f} s]", one_line=True))
