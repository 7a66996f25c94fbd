"""Tell a call that the model means to make from one that it shows, quotes or talks about, by the words around it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fcall.models.prompted.markup import Markup

CONTEXT = 512
"""How many characters count on either side of a call."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


_NOT = r"(?:\bnot|n['’]t|\bnever|\bcannot|\brefuse to)(?: going to| actually)?"
_DOING = r"(?:call|us|check|fetch|look|search|gett|runn|try|retry|query|invok|execut|calculat|comput)ing"
_I_WILL = (
    rf"\b(?:I(?:['’]ll| will| need to| should| must| have to|(?:['’]m| am) (?:going to|{_DOING}))|let me|let['’]s"
    r"|we(?:['’]ll| will| need to))\b"
)
# What the sentence before a call may do.
_REFUSES = _any_of(
    rf"{_NOT} (?:run|call|execute|send|follow|(?:do|use|make) (?:this|that|it|the))\b"
    rf"(?!.*(?:{_I_WILL}|\b(?:again|without)\b))",
    r"\b(?:(?:shall|should|may|can) I|(?:want|like) me to)\b.*\?$",
)
_SHOWS = _any_of(
    r"\bfor (?:example|instance)\b|\be\.g\.|例如|示例|比如",
    r"\b(?:looks? like(?: this| so|:|$)|like (?:this|so)\b|hypothetical)",
    r"(?:^\W*|\b(?:here is|here's|this is|below is|as|just|only) an?(?: \w+)? )(?:example|sample)\b",
    r"\b(?:this|following) (?:format|syntax)\b",
    r"^(?:suppose|imagine|pretend|consider)\b|^(?:if|once|when) you\b(?!.*\bI can \w+ (?:it|that)\.$)",
    r"\b(?:show|demonstrate|illustrate|explain)(?: you)?"
    r"(?::| how| what(?! to)| (?:with )?an example| the (?:format|call))",
    rf"{_I_WILL} (?:just )?(?:quote|repeat (?:what|back)|paste|reproduce)\b|\b(?:fixture|snippet|verbatim)\b",
)
_INTENDS = _any_of(_I_WILL, r"^(?:now )?calling\b")
_PRESENTS = _any_of(
    r"\b(?:following|follows|below|(?:would|could|might) be|this (?:shape|form|way))\b",
    r"\bhere(?: is|['’]s) (?!(?:the|my) (?:\w+ )?call)",
)
_ANNOUNCES = _any_of(
    r"^\W*(?:now |(?:first|then|next|now|and)\b(?: \w+){0,3}\W*$)",
    rf"^\W*(?:\w+, )?(?:now )?{_DOING}\b",
    r"^(?:sure|ok(?:ay)?|alright|certainly|of course)\W*$",
    r"^\W*(?:here(?: is|['’]s) (?:the|my) )?(?:\w+ )?(?:(?:tool|function)[ _])?call\W*$",
    r"\bI can \w+ (?:it|that) for you\b",
    r"^(?:ich|je|j['’]\w+|voy a|vou|vado a)\b|我(?:来|将|要|需要|先)|让我|正在",
)
_QUOTES = _any_of(
    r"\b(?:would|could|(?<!I )can|might|you \w+|if|example|such as|format|syntax|template|shape|form|write|written)\b",
    r"\b(?:wrote|said|says|reads|contain(?:s|ed)|quot\w+|earlier|previous(?:ly)?|last|was|sent|called|used|made)\b",
    r"""\b(?:as|as in|like|is|with|use):?$|["'“‘(\[=]$""",
)
# What the line after it may do.
_DISCLAIMS = _any_of(
    r"\b(?:example(?!\.\w)|illustrat|looks? like|is (?:how|what)|s (?:how|what)|would (?!like))",
    r"\b(?:(?:the|this) (?:syntax|format)|shall I|should I|want me to|(?:ignor|disregard)\w* (?:it|that|this)\b)",
    rf"{_NOT} (?:run|call|execut|mak|act\b|follow|obey)",
)
_EXPLAINS = re.compile(r"\b(?:tag|field|key|argument|json|call|tool|function)s?\b", re.I)
_TURN = re.compile(r"^\W{0,4}(?:Thought|Question|User|Human|Assistant|AI)(?: \d+)?\W{0,4}:", re.I | re.M)
_THOUGHT = re.compile(r".*</think(?:ing)?>|\n?\ufeff", re.I | re.S)
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?]\s+|[。！？\n](?=.)", re.S)
_COLONS = (":", "：")
BETWEEN_CALLS = re.compile(r"[\s,;]*")


def meant_among(text: str, end: int, found: list[Markup], before: str) -> Iterator[Markup]:
    """Neighbouring calls are judged together, by the sentences on either side of them."""
    runs: list[list[Markup]] = []
    for markup in found:
        if runs and BETWEEN_CALLS.fullmatch(text, runs[-1][-1].end, markup.start):
            runs[-1].append(markup)
        else:
            runs.append([markup])
    showing = False
    for index, run in enumerate(runs):
        lead = text[runs[index - 1][-1].end : run[0].start] if index else before + text[: run[0].start]
        is_last = index + 1 == len(runs)
        sequel = text[run[-1].end : end if is_last else runs[index + 1][0].start]
        if not is_last and "\n" not in sequel.strip() and not _continues(sequel):
            sequel = ""  # It is the next call's lead.
        if _is_meant(run[0], lead, sequel, showing):
            yield from run
        else:
            showing = True


def _is_meant(markup: Markup, lead: str, sequel: str, showing: bool) -> bool:
    lead = lead[-CONTEXT:]
    lead = lead[thought.end() :] if (thought := _THOUGHT.match(lead)) else lead
    sentence = _last_sentence(lead)
    following = sequel.strip()[:CONTEXT].partition("\n")[0]
    if _REFUSES.search(sentence) or _continues(sequel) or _DISCLAIMS.search(following):
        return False
    if turn := _TURN.search(lead):
        # The lines of a transcript are the model's own, unless something introduces them.
        introduction = _last_sentence(lead[: turn.start()])
        if _SHOWS.search(introduction) or (introduction.endswith(_COLONS) and not _INTENDS.search(introduction)):
            return False
        if _TURN.match(sentence):
            return True
    if _SHOWS.search(sentence):
        return False
    if not sentence or _INTENDS.search(sentence):
        return True
    if sentence.endswith(tuple(".!?。！？")):
        explained = _PRESENTS.search(sentence) or (_EXPLAINS.search(following) and not _INTENDS.search(following))
        return not explained and (markup.form == "marked" or not (following or showing))
    if following or showing or _QUOTES.search(sentence):
        return False
    if sentence.rstrip("*_").endswith(_COLONS):
        # A colon introduces a quotation as readily as an act, so it takes words that announce one.
        return markup.form != "fenced" and bool(_ANNOUNCES.search(sentence))
    return markup.form == "marked" or (markup.form == "json" and lead.rstrip(" \t").endswith("\n"))


def _last_sentence(text: str) -> str:
    return _SENTENCE_END.split(text.strip())[-1].strip()


def _continues(sequel: str) -> bool:
    """Whether the call is a part of a sentence, or of something larger in brackets or quotes."""
    rest = sequel.lstrip()
    if rest.strip() in ("", ".") or rest.startswith("<"):
        return False
    starts_line = "\n" in sequel[: len(sequel) - len(rest)]
    return rest[0].islower() or rest[0] in ",.;:)]}\"'`”’" or not (starts_line or rest[0].isupper())
