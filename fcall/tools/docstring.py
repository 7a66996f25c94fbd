"""Split a docstring into the tool's description and the text of each parameter.

docstring-parser drops the prose that follows a parameter section, and fails on a whole docstring for one odd line. So
the sections are cut out here, it reads those alone, and what is left is the description.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from docstring_parser.google import GoogleParser

_HEADING = r"(?i:(?:keyword |other )?(?:args|arguments|parameters|params))"
_DEEPER = r"(?:\n+(?P=indent)[ \t]+\S.*)"  # a line indented below the heading or field
_NAME = r"\*{0,2}\w+"
_GOOGLE_ENTRY = rf"(?:[-*] )?{_NAME}(?: ?\(.*\))? ?:"

_GOOGLE = re.compile(
    rf"^(?P<indent> *){_HEADING}: *(?P<body>{_DEEPER}+|\n*(?:\n(?P=indent){_GOOGLE_ENTRY} .*{_DEEPER}*)+)", re.M
)
_NUMPY = re.compile(
    rf"^(?P<indent> *){_HEADING}:? *\n *-{{3,}} *"
    rf"(?P<body>(?:\n+(?P=indent){_NAME}(?:, *{_NAME})*(?: :.*{_DEEPER}*|(?::.*)?{_DEEPER}+))+)",
    re.M,
)
_SPHINX = re.compile(
    rf"^(?P<indent> *)(?P<body>:(?:param|parameter|arg|argument|key|keyword) [^:\n]+:.*{_DEEPER}*"
    rf"(?:\n(?P=indent)[a-z].*)*)\n?",
    re.M,
)
_NO_ENTRY = re.compile(rf"^(?!{_GOOGLE_ENTRY})", re.M)
_SPHINX_TYPE = re.compile(rf"^(?P<indent> *):(?:type [^:\n]+|rtype):.*{_DEEPER}*\n?", re.M)
_SPHINX_FIELD = re.compile(r"^:((?:returns?|raises?|yields?)\b[^:\n]*):", re.M)


@cache
def _google_parser() -> GoogleParser:
    from docstring_parser.google import GoogleParser

    return GoogleParser()


def _google(body: str) -> Iterator[tuple[str, str | None]]:
    # Each line that starts no entry is indented, as the continuation of the entry before it.
    lines = _NO_ENTRY.sub("    ", textwrap.dedent(body).strip())
    if not lines.startswith(" "):
        for entry in _google_parser().parse("\nArgs:" + f"\n{lines}".replace("\n", "\n    ")).params:
            yield entry.arg_name, entry.description


def _numpy(body: str) -> Iterator[tuple[str, str | None]]:
    from docstring_parser import numpydoc

    for entry in numpydoc.ParamSection("Parameters", "param").parse(textwrap.dedent(body).strip()):
        for name in entry.args[1].split(","):
            yield name, entry.description


def _sphinx(body: str) -> Iterator[tuple[str, str | None]]:
    from docstring_parser import rest

    field, _, text = body[1:].partition(":")
    for entry in rest.parse(f":param {field.split()[-1]}:{text}").params:
        yield entry.arg_name, entry.description


_STYLES: list[tuple[str, re.Pattern[str], Callable[[str], Iterator[tuple[str, str | None]]]]] = [
    ("\n:", _SPHINX, _sphinx),
    ("---", _NUMPY, _numpy),
    (":\n", _GOOGLE, _google),
]


def _bare(name: str) -> str:
    return name.replace("\\", "").strip(" -*")


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and the text of each parameter by name. A section that cannot be read stays in the first."""
    described: dict[str, str] = {}
    text = "\n".join(map(str.rstrip, text.splitlines()))
    if "\n" not in text and not text.startswith(":"):
        return text.strip(), described
    for sign, section, entries in _STYLES:
        for match in list(section.finditer(text)) if sign in "\n" + text else ():
            found = {_bare(name): " ".join((about or "").split()) for name, about in entries(match["body"])}
            if found:
                described |= found
                text = text.replace(match[0], "", 1)
    if "\n:" in "\n" + text:
        text = _SPHINX_FIELD.sub(lambda field: field[1][0].upper() + field[1][1:] + ":", _SPHINX_TYPE.sub("", text))
    return (re.sub(r"\n{3,}", "\n\n", text.strip()) if "\n\n\n" in text else text.strip()), described
