"""Part a model's text into prose and the calls that it means to make, as the text arrives."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from fcall.models.prompted.intent import BETWEEN_CALLS, CONTEXT, meant_among
from fcall.models.prompted.markup import ACTION, GAP, JSON, TAG, Call, Markup, markup_at

_MARK = re.compile(
    r"(?=[\n<`{\[])(?:(?P<think><think(?:ing)?>)|(?P<thought></think(?:ing)?>)"
    rf"|\n[ \t]*(?:(?P<quote>>)|(?P<line>(?P<fence>```+|~~~+)|{ACTION}|{TAG}))"
    rf"|(?P<code>`+)|(?P<inline>{TAG}|{JSON}))",
    re.I,
)
_END_OF = {
    "think": r"(?i)</think(?:ing)?>",
    "quote": r"(?=\n)",
    "code": r"(?<!`){0}(?!`)|(?=\n[ \t\r]*\n)",
    "fence": r"(?<![`~]){0}+(?!\S)",
}
# The end of a text that more text could turn into a mark, or into the head of a call.
_UNSETTLED = re.compile(
    rf"(?:(?:[\[~]|`(?:\w{{1,10}}\b)?|</?\w{{1,13}}>|\n[ \t]*{ACTION}){GAP}){{0,12}}"
    rf"""(?:</?\w{{0,13}}|\{{{GAP}["']?\w{{0,14}}["']?{GAP}|\n[ \t*]*(?:(?:Ac|Ob)[\w *]{{0,18}}|[AO])?)?\Z""",
    re.I,
)
_INVENTED = re.compile(r"\n[ \t*]*(?:Observation(?: \d{1,3})?|Final Answer)\*{0,2} ?:|<tool_response\b", re.I)
_SMALL = 512


@dataclass
class CallReader:
    """Reads one reply. Its work is linear in the text, in whatever pieces that comes."""

    names: Container[str]
    """The tools' names, in folded case."""
    may_run: Callable[[Call], bool]
    """Other calls stay text."""
    _pieces: list[str] = field(default_factory=lambda: ["\n"])
    _waiting: int = 0
    _read_again_at: float = 0
    _prose: list[str] = field(default_factory=list)
    _quote_ends: re.Pattern[str] | None = None

    def add(self, piece: str) -> str:
        """Take more text, and give the prose that is now sure to be no part of a call."""
        self._pieces.append(piece)
        self._waiting += len(piece)
        if self._waiting < self._read_again_at:
            return ""
        text = "".join(self._pieces)
        unsettled = _UNSETTLED.search(text, max(len(text) - _SMALL, 0))
        assert unsettled
        limit = len(text[: unsettled.start()].rstrip())
        for found in self._markup(text, limit):
            if found and (found.calls or found.end >= limit):
                limit = len(text[: found.start].rstrip())
                break
        self._pieces, self._waiting = [text[limit:]], len(text) - limit
        self._read_again_at = self._waiting * 1.25 if self._waiting > _SMALL else 0
        prose = text[0 if self._prose else 1 : limit]
        if limit:
            self._prose.append(prose)
        return prose

    def end(self, last: str = "") -> tuple[str, list[Call], bool]:
        """The rest of the prose, the calls, and whether the model went on to invent their results."""
        text = "".join([*self._pieces, last])
        skipped = 0 if self._prose else 1
        found, end = self._until_invented(text)
        before = "".join(self._prose)[-2 * CONTEXT :]
        meant = list(meant_among(text, end, found, before))
        if not meant:
            return text[skipped:], [], False
        edges = [(first.end, second.start) for first, second in pairwise(meant)] + [(meant[-1].end, end)]
        later = [text[start:stop].strip() for start, stop in edges if not BETWEEN_CALLS.fullmatch(text, start, stop)]
        first = text[skipped : meant[0].start].rstrip()
        prose = "\n".join([first, *later] if first or before else later)
        return prose, [call for markup in meant for call in markup.calls], end < len(text)

    def _until_invented(self, text: str) -> tuple[list[Markup], int]:
        """The calls that stand before any result that the model made up, and where that result starts."""
        found: list[Markup] = []
        for markup in self._markup(text, len(text)):
            if markup is None:
                found.clear()
            elif markup.calls and all(map(self.may_run, markup.calls)):
                found.append(markup)
        for count, markup in enumerate(found, 1):
            if invented := _INVENTED.search(text, markup.end, found[count].start if count < len(found) else len(text)):
                return found[:count], invented.start()
        return found, len(text)

    def _markup(self, text: str, limit: int) -> Iterator[Markup | None]:
        """What stands outside code, block quotes and thinking. None says that all before it was thinking after all."""
        position = 0
        while position < limit:
            if self._quote_ends:
                if not (end := self._quote_ends.search(text, position)) or end.end() > limit:
                    return
                self._quote_ends, position = None, end.end()
            if not (mark := _MARK.search(text, position)) or mark.start() >= limit:
                return
            kind, position = str(mark.lastgroup), mark.end()
            if kind == "thought":
                yield None
            may_call = kind in ("line", "inline") or mark["code"] == "```"
            if may_call and (markup := markup_at(text, mark.start(kind), self.names, kind == "line")):
                yield markup
                position = markup.end
                if markup.calls:
                    continue
            if quoting := "fence" if mark["fence"] else kind if kind in _END_OF else None:
                self._quote_ends = re.compile(_END_OF[quoting].format(mark[quoting][:20]))
