"""The instructions that offer the tools and show how to call one."""

from __future__ import annotations

from collections.abc import Container, Sequence

from fcall.models.prompted.history import inert, written_calls
from fcall.models.prompted.markup import Call
from fcall.models.prompted.notation import describe
from fcall.tools.tool import Tool

_GUIDE = """You are an assistant that calls functions. {rule}
Example: with a function {name}, the reply to "Roll 2 dice" is:
{example}

You have only these functions (? marks optional arguments):
<tools>
{tools}
</tools>

Write each call in exactly this format:
{form}"""
_EXAMPLES = (("roll_dice", '{"count": 2}'), ("function_name", '{"argument": "value"}'))


def guide(tools: Sequence[Tool], taken: Container[str], *, must_call: bool, one_call: bool, constrained: bool) -> str:
    """`taken` holds the names of all tools, offered or not."""
    example, form = _examples(taken)
    answer = 'reply {"answer": "your text"}' if constrained else "reply in plain text"
    rule = "You must call a function now." if must_call else f"When you need none, or have the results, {answer}."
    return _GUIDE.format(
        tools=inert("\n".join(map(describe, tools))),
        name=example[0],
        example=written_calls([example], constrained),
        form=written_calls([form], constrained),
        rule=rule + " Make one call at a time." * one_call,
    )


def is_example(call: Call, taken: Container[str]) -> bool:
    return any(call[0] == name and _squeezed(call[1]) == _squeezed(sent) for name, sent in _examples(taken))


def _examples(taken: Container[str]) -> list[Call]:
    return [(_unused(name, taken), arguments) for name, arguments in _EXAMPLES]


def _unused(name: str, taken: Container[str]) -> str:
    """An example never names a real tool, so a model that repeats it can run nothing."""
    return _unused(f"{name}_", taken) if name in taken else name


def _squeezed(text: str) -> str:
    return "".join(text.split())
