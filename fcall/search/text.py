"""The text of a tool, and the terms of a text."""

from __future__ import annotations

import re
import threading
import unicodedata
from collections import Counter
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import Stemmer  # type: ignore[import-not-found]

from fcall import DefinitionError, Tool
from fcall.tools.lazy import LazyTool
from fcall.tools.schema import walk
from fcall.tools.trimming import valid_text

MOST_CHARS = 2000
BEGINNING = "*"
"""Ends a term that is only the first letters of a word, by which "analyse" meets "analytics"."""

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts in which spaces do not part the words or their endings.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3\U00020000-\U000323af"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` leaves out their vowel signs.
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_INDIC}]){{1,60}}")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PART = re.compile(r"\d+|\D+")
_ACCENT = re.compile("[\u0300-\u036f]")

# Words such as "on", "off", "up" and "all" are absent because tools differ by them.
_STOP_WORDS = """
    a about again also am an and any are as at be because been being both but by can could d did do does doing don each
    few for from further had has have having he hello her here hers hi him his how i if in into is it its itself just
    kindly ll m may me might more most must my myself no nor of ok okay once only or other our ours own please re s same
    shall she should so some such sure t than thank thanks that the their them then there these they this those through
    to too until us ve very was we were what when where which while who whom why will with would yes you your yours
    的 了 吗 呢 吧 啊 我 你 您 是 请 帮 把 和 在 一 个 下 这 那
"""
_STOP = frozenset(_STOP_WORDS.split())
_SAYS_NOTHING = frozenset({"tool", "tools", "api", "plugin", "function"})

_stemmer, _stemmer_lock = Stemmer.Stemmer("english", 0), threading.Lock()


class ToolText(NamedTuple):
    name: str
    description: str
    names: str
    """The parameters' names and choices."""
    notes: str
    """The parameters' descriptions."""

    @classmethod
    def of(cls, tool: Tool) -> ToolText:
        """A lazy tool is not imported for this. A faulty schema raises when its tool is offered, not in each search."""
        unread = isinstance(tool, LazyTool) and "params" not in tool.options
        description = (tool.options.get("description") or "") if unread else tool.description
        names: list[str] = []
        notes: list[str] = []
        with suppress(DefinitionError):
            for node in () if unread else walk(tool.parameters):
                names += node.get("properties", ())
                names += [choice for choice in node.get("enum", [node.get("const")]) if isinstance(choice, str)]
                notes.append(node.get("description", ""))
        # The walk has no set order, and the text is the key of a stored vector.
        return cls(tool.name, description, " ".join(sorted(names)), " ".join(sorted(filter(None, notes))))

    def terms(self) -> Counter[str]:
        """Each term, counted by the weight of where it stands."""
        once = terms(f"{self.description} {self.names}")
        return Counter(4 * terms(self.name) + 2 * once + terms(self.notes))

    def passages(self) -> tuple[str, str]:
        """What to embed: the name as words, and all the rest."""
        words = _spaced(self.name).split()
        name = " ".join([word for word in words if word.lower() not in _SAYS_NOTHING] or words) or self.name
        rest = " ".join(filter(None, [self.description, _spaced(self.names), self.notes])).strip()
        return valid_text(name[:MOST_CHARS]), valid_text((rest or name)[:MOST_CHARS])


def clipped(text: str, length: int = MOST_CHARS) -> str:
    """The start and the end of a long text, which is where people put the request when they paste a document."""
    text = text.strip()
    if len(text) > length:
        text = f"{text[: length // 2 - 1]} {text[-(length // 2) :]}"
    return valid_text(" ".join(text.split()))


def terms(text: str) -> list[str]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return [term for word in _WORD.findall(text) for term in (_pairs if _IS_UNSPACED(word) else _stems)(word)]


def _pairs(run: str) -> list[str]:
    """Characters and pairs of them do about as well as a dictionary of words, and know every new word."""
    return [*(one for one in run if one not in _STOP), *(a + b for a, b in pairwise(run) if not {a, b} <= _STOP)]


@lru_cache(1 << 16)
def _stems(word: str) -> tuple[str, ...]:
    """Those of its parts, and of the whole, so that "GitHub" meets both "git" and "github"."""
    parts = _PART.findall(word) if not word.isalpha() else [word]
    parts = [piece.casefold() for part in parts for piece in _HUMP.split(part)]
    with _stemmer_lock:
        stems = _stemmer.stemWords([part for part in parts if part not in _STOP])
        whole = [_stemmer.stemWord(word.casefold())] if len(parts) > 1 else []
    return (*whole, *stems, *(stem[:4] + BEGINNING for stem in stems if not stem.isdigit()))


def _spaced(names: str) -> str:
    return _HUMP.sub(" ", re.sub(r"[_.\-/]+", " ", names))
