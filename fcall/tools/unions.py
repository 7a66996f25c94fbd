"""Give a union's value only to a member whose exported schema accepts it.

Left to itself, pydantic reads "86400" as a date for `date | str`, and drops the keys of a dict that a model lacks.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic_core import core_schema

from fcall.tools.annotation import exported
from fcall.tools.schema import compact
from fcall.tools.subschema import Document

_TOLD_APART = frozenset({"str", "int", "float", "none"})


def guarded_members(choices: list[Any], fitted: list[Any], definitions: Any) -> list[Any]:
    """`choices` are the members as pydantic has them, and `fitted` as they are to be built."""
    members = [_unlabelled(choice) for choice in choices]
    if all(member["type"] in _TOLD_APART for member in members):
        return fitted

    @cache
    def judges() -> list[Callable[[Any], bool]]:
        return [_judge(member, definitions) for member in members]

    def guard(index: int) -> Any:
        def fits(value: Any) -> bool:
            # A user's validator may have changed the value on its way here. If none fits, pydantic decides.
            try:
                return judges()[index](value) or not any(accepts(value) for accepts in judges())
            except ValueError:
                return True

        return core_schema.tagged_union_schema({True: _unlabelled(fitted[index])}, fits)

    return [guard(index) for index in range(len(members))]


def _unlabelled(choice: Any) -> Any:
    return choice[0] if type(choice) is tuple else choice


def _judge(member: Any, definitions: Any) -> Callable[[Any], bool]:
    try:
        schema = compact(*exported(core_schema.definitions_schema(member, definitions)))
    except Exception:
        return lambda value: False  # It has no JSON form, so the exported union leaves it out.
    return Document(schema, python_patterns=True).accepts
