"""Find what has the form of a call in a model's text. Whether it is meant as one is judged in `intent`.

Nothing here reads a value: it finds where arguments start and end, and leaves their text to the usual repair.
"""

from __future__ import annotations

import re
from collections.abc import Container
from typing import Literal, NamedTuple

from fcall.errors import ArgumentError
from fcall.tools.syntax import Reader

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input", "action_input")
_WRAPPER_KEYS = ("tool_calls", "tool_call", "function_call", "function")
_IDLE_KEYS = ("id", "type", "thought")

TAG_NAME = r"(?:tool_call|tool_use|function_?call)"
TAG = rf"<{TAG_NAME}>"
ACTION = r"\*{0,2}Action(?: \d{1,3})?\*{0,2} ?:\*{0,2}"
GAP = r"\s{0,40}"
"""Bounded, so that a stream's last few hundred characters show whether a call may be starting."""
_KEYS = "|".join(_NAME_KEYS + _ARGUMENT_KEYS + _WRAPPER_KEYS + _IDLE_KEYS)
JSON = rf"""(?:\[{GAP})?\{{{GAP}["']?(?:{_KEYS})["']?{GAP}:"""
_FENCE = r"```(?:json5?|xml|text|tool_calls?|tool_code)?"

_FLAGS = re.I | re.S
_HEAD = re.compile(
    rf"(?:(?P<label>{ACTION}){GAP})?(?:(?P<fence>{_FENCE}){GAP})?(?:(?P<tag>{TAG}){GAP}(?:{_FENCE}{GAP})?)?", _FLAGS
)
_JSON = re.compile(JSON, _FLAGS)
_ANY_JSON = re.compile(rf"(?:\[{GAP})?\{{")
_PLAINLY_A_CALL = re.compile(r'\{\s*"name"\s*:\s*"[\w.-]{1,200}"\s*,\s*"arguments"\s*:\s*\{')
_NAMED = re.compile(r"([\w.-]{0,200})\s{0,40}(?=[({<]|\Z)")
_ACTION = re.compile(rf"{ACTION}(?P<name>[^\r\n]{{1,200}})(?![^\r\n])", _FLAGS)
_INPUT = re.compile(rf"{GAP}\*?\*?Action[ _]Input(?: \d{{1,3}})?\*?\*? ?:\*?\*?", _FLAGS)
_NO_INPUT = re.compile(rf"{GAP}(?:\Z|Observation:)", _FLAGS)
_INPUT_OBJECT = re.compile(rf"\s*(?:{_FENCE}\s*|`)?(?=\{{)", _FLAGS)
_INPUT_LINE = re.compile(r"(?:\s*(?!\s|\**(?:Observation|Thought|Action)\b)[^\r\n]*)?", _FLAGS)
_MORE_OBJECTS = re.compile(r"[\s,]*(?=\{)")
_LINE = re.compile(r"[^\r\n]*")
_SPACE = re.compile(r"\s*")
_TAG_END = re.compile(rf"(?P<closed></{TAG_NAME}>)|(?={TAG})|\Z", _FLAGS)
_CLOSING = re.compile(rf"(?:\s*```(?!\w))?(?:\s*</{TAG_NAME}>(?:\s*```(?!\w))?)?", _FLAGS)
_KEY = re.compile(r"""\s*(?:(?://|\#)[^\n]*\n\s*){0,8}(["']?)([^"':]{1,200})\1\s*:""")
_STRUCTURE = re.compile(
    r"""(?P<quote>\"\"\"|"|(?<!\w)'(?:'')?)|(?://|\#)[^\r\n]*|/\*.*?(?:\*/|\Z)"""
    r"|(?P<open>[\[{(])|(?P<close>[\]})])|(?P<comma>,)"
    rf"|(?P<tag></?{TAG_NAME}>|```)",
    _FLAGS,
)
_STRING_END = {quote: re.compile(rf"\\.|{quote}", re.S) for quote in ('"', "'", '"""', "'''")}

Call = tuple[str, str]
"""A name, and the text of the arguments."""


class Markup(NamedTuple):
    """A stretch of text. It has no calls if it turned out to be something else, such as a JSON answer."""

    start: int
    end: int
    calls: list[Call]
    form: Literal["marked", "json", "fenced"] = "json"
    """`marked` is a tag or an `Action:` line, and `fenced` is one of these in a code block."""


class _Group(NamedTuple):
    """What stands between a pair of brackets, split at its own commas."""

    items: list[tuple[int, int]]
    end: int
    whole: bool


def markup_at(text: str, start: int, names: Container[str], starts_line: bool) -> Markup | None:
    """The markup that begins here. `names` holds the tools' names, in folded case."""
    head = _HEAD.match(text, start)
    assert head
    if head["tag"] and _ANY_JSON.match(text, head.end()):
        calls, end = _in_tag(text, head.end())
    elif head["tag"]:
        if not starts_line or not (named := _NAMED.match(text, head.end())):
            return None
        end = _tag_end(text, named.end()).start()  # As in <tool_call>f(x=1)</tool_call>, which gets its refusal.
        calls = [(named[1], text[named.end() : end].strip())]
    elif _JSON.match(text, head.end()):
        calls, group = _envelopes(text, head.end(), names)
        end = group.end
    elif action := _ACTION.match(text, head.end() if head["fence"] and "\n" in head[0] else start):
        calls, end = _after_action(text, action, names)
    else:
        return None
    if not calls:
        return Markup(start, end, [])
    end = _past(_CLOSING, text, end)
    if _JSON.match(text, head.end()) and not head["tag"]:
        return Markup(start, end, calls, "marked" if head["label"] else "json")
    return Markup(start, end, calls, "fenced" if head["fence"] else "marked")


def _in_tag(text: str, position: int) -> tuple[list[Call], int]:
    calls: list[Call] = []
    while True:
        found, group = _envelopes(text, position, None)
        calls += found
        if not group.whole or not (following := _MORE_OBJECTS.match(text, group.end)):
            break
        position = following.end()
    end = _tag_end(text, group.end)
    if end["closed"] and text[group.end : end.start()].strip().strip("`"):
        # What is left over may be a part of the arguments.
        return [*calls[:-1], (calls[-1][0], text[position + 1 : end.start()])], end.start()
    return calls, group.end


def _tag_end(text: str, position: int) -> re.Match[str]:
    end = _TAG_END.search(text, position)
    assert end
    return end


def _after_action(text: str, action: re.Match[str], names: Container[str]) -> tuple[list[Call], int]:
    name = action["name"].strip(" \t`*\"'[]").removesuffix("()")
    known = name.casefold() in names
    if not (label := _INPUT.match(text, action.end())):
        return ([(name, "")] if known and _NO_INPUT.match(text, action.end()) else []), action.end()
    if not known and (" " in name or name.casefold() in ("none", "n/a")):
        return [], action.end()
    if not (opening := _INPUT_OBJECT.match(text, label.end())):
        end = _past(_INPUT_LINE, text, label.end())
        return [(name, text[label.end() : end].strip())], end
    group = _group(text, opening.end())
    while group.whole and (more := _MORE_OBJECTS.match(text, group.end)):
        group = _group(text, more.end())
    end = _past(_LINE, text, group.end) if group.whole else group.end
    return [(name, text[opening.end() : end].strip().rstrip("`"))], end


def _envelopes(text: str, start: int, names: Container[str] | None, depth: int = 0) -> tuple[list[Call], _Group]:
    """The calls in the object or list that starts here. Inside a tag `names` is None: there, anything is a call."""
    group = _group(text, start)
    if text[start] == "[":
        starts = [_ANY_JSON.match(text, _past(_SPACE, text, at)) for at, end in group.items if text[at:end].strip()]
        each = [_envelopes(text, at.start(), names, depth + 1)[0] if at and depth < 3 else [] for at in starts]
        calls = [call for found in each for call in found] if all(each) else []
    else:
        calls = _envelope(text, start, group, names, depth)
    if not calls and names is None:
        calls = [("", text[start : group.end])]
    if calls and not group.whole and _is_whole(calls[-1][1]):
        # The arguments are closed but the call is not, so the bracket that is missing may be one of theirs.
        calls[-1] = (calls[-1][0], text[start : group.end])
    return calls, group


def _envelope(text: str, start: int, group: _Group, names: Container[str] | None, depth: int) -> list[Call]:
    name: str | None = None
    arguments: list[str] = []
    others: list[str] = []
    wrapped: list[int] = []
    for at, end in group.items:
        member = _KEY.match(text, at, end)
        key, value = (member[2].strip().lower(), text[member.end() : end].strip()) if member else ("", "")
        if member and key in _WRAPPER_KEYS and value.startswith(("{", "[")) and depth < 3:
            wrapped.append(_past(_SPACE, text, member.end()))
        elif key in _NAME_KEYS and name is None:
            name = _text_of(value)
        elif key in _ARGUMENT_KEYS and (key in _ARGUMENT_KEYS[:2] or value.startswith("{") or "_" in key):
            arguments.append(value)
        elif text[at:end].strip():
            others.append(text[at:end])
    strays = [item for item in others if not (member := _KEY.match(item)) or member[2] not in _IDLE_KEYS]
    if len(wrapped) == 1 and name is None and not arguments and not strays:
        return _envelopes(text, wrapped[0], names, depth + 1)[0]
    if name is None:
        return []
    if names is not None and group.whole and (strays or wrapped or len(arguments) != 1):
        return []
    if names is not None and name.casefold() not in names and not _PLAINLY_A_CALL.match(text, start):
        return []
    if wrapped or len(arguments) > 1 or (arguments and strays):
        return [(name, text[start + 1 : group.end])]  # Repair refuses this, where it would take a part for the whole.
    return [(name, arguments[0] if arguments else f"{{{','.join(others)}}}")]


def _text_of(value: str) -> str | None:
    try:
        read = Reader().value(f"[{value}\n]") if len(value) < 2000 else None
    except ArgumentError:
        return value if value.isidentifier() else None
    return read[0] if read and isinstance(read[0], str) else None


def _is_whole(arguments: str) -> bool:
    return not arguments.startswith("{") or _group(arguments, 0).whole


def _past(optional: re.Pattern[str], text: str, position: int) -> int:
    found = optional.match(text, position)
    return found.end() if found else position


def _group(text: str, start: int) -> _Group:
    """The brackets that open at `start`. If they never close, the group ends at a tag, a fence or with the text."""
    items: list[tuple[int, int]] = []
    depth, position, item, end = 0, start, start + 1, len(text)
    while token := _STRUCTURE.search(text, position):
        kind, position = token.lastgroup, token.end()
        if kind == "quote":
            position = _string_end(text, token[0], position)
        elif kind == "tag":
            end = token.start()
            break
        elif kind == "comma" and depth == 1:
            items.append((item, token.start()))
            item = position
        depth += (kind == "open") - (kind == "close")
        if depth == 0:
            return _Group([*items, (item, token.start())], position, True)
    return _Group([*items, (item, end)], end, False)


def _string_end(text: str, quote: str, position: int) -> int:
    for end in _STRING_END[quote].finditer(text, position):
        if end[0] == quote:
            return end.end()
    return len(text)
