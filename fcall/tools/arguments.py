"""From what a model sent to the values of a call: the schema judges, repair mends, and pydantic builds."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, Protocol

from jiter import from_json
from pydantic_core import PydanticSerializationError, ValidationError, to_json

from fcall.errors import ArgumentError, DefinitionError, Fault
from fcall.tools.call import as_bytes
from fcall.tools.exact import exact_reader
from fcall.tools.failure import raised_in
from fcall.tools.numbers import HUGE, SHAPE, may_lose_digits, settle
from fcall.tools.refusal import MOST_PROBLEMS, problems, refuse, show, unknown_key
from fcall.tools.repair import Mender
from fcall.tools.schema import DECIMAL_PATTERN, Schema, walk
from fcall.tools.subschema import Document
from fcall.tools.syntax import MAX_BYTES, MAX_DEPTH, TOO_DEEP, Reader, TooMuchToMend, check_depth, effort_for

_COLON = ord(":")
_SHORT = 300
"""Longer text goes to the schema first: it is costly to read twice, and pydantic would list every error in it."""


class Parameters(Protocol):
    """What type hints and `params=` both come down to."""

    schema: Schema
    reserved: frozenset[str]
    defaults: dict[str, Any]
    is_json: bool
    """Whether accepted JSON needs no building, but for 2.0 where 2 belongs and the reverse."""
    floats: bool
    """Whether a number reaches the function as a float."""

    @property
    def build(self) -> Callable[[bytes], dict[str, Any]] | None: ...


class Validator:
    def __init__(self, tool_names: Collection[str], parameters: Parameters, document: Document) -> None:
        self._tool_names, self._document = tool_names, document
        self._accepts, self._parameters, self._reserved = document.closed.accepts, parameters, parameters.reserved
        self._has_decimals = any(node.get("pattern") == DECIMAL_PATTERN for node in walk(parameters.schema))
        is_flat = parameters.is_json and "properties" in parameters.schema  # An open mapping takes reserved names too.
        self._exact = exact_reader(parameters.schema, floats=parameters.floats) if is_flat else None
        self._build = None if self._exact else parameters.build

    def validate(self, raw: Any) -> tuple[dict[str, Any], bytes, tuple[str, ...]]:
        """The values that the model gave, their JSON, and the repairs. Raises `ArgumentError`."""
        text = raw.encode() if type(raw) is str and raw.isascii() and len(raw) <= MAX_BYTES else as_bytes(raw)
        if self._exact and len(text) < _SHORT:
            try:
                # pydantic lets a repeated key pass, but with no colon to spare there is none.
                if len(values := self._exact.validate_json(text)) == text.count(_COLON):
                    return values, text, ()
            except ValueError:
                pass
        return self._judge(raw, text)

    def _judge(self, raw: Any, text: bytes) -> tuple[dict[str, Any], bytes, tuple[str, ...]]:
        try:
            data = from_json(text, allow_inf_nan=False, catch_duplicate_keys=True, cache_mode="keys")
        except ValueError:
            data = None
        clean = type(data) is dict and self._accepts(data)
        if clean and self._exact:
            with suppress(ValueError):
                return self._exact.validate_python(data), text, ()
        shape = text.translate(SHAPE)
        if len(text) > 2 * MAX_DEPTH:
            _limit_depth(data, shape)
        repairs: tuple[str, ...] = ()
        if not clean or self._has_decimals or may_lose_digits(text, shape):
            data, text, repairs = self._mend(text, data, clean, exact=isinstance(raw, (str, bytes)))
        if self._reserved and not self._reserved.isdisjoint(data):
            raise self._not_the_models(data)
        if (build := self._build or self._parameters.build) is None:
            return data, text, repairs
        del data  # Large arguments would be in memory twice.
        try:
            return build(text), text, repairs
        except ValidationError as error:
            raise refuse(_objections(error, from_json(text))) from None

    def _not_the_models(self, data: dict[str, Any]) -> ArgumentError:
        return refuse(unknown_key(self._document.at(""), key) for key in data if key in self._reserved)

    def _mend(self, text: bytes, parsed: Any, clean: bool, exact: bool) -> tuple[Any, bytes, tuple[str, ...]]:
        """Read the text again, this time with every digit. `parsed` is the quick reading, if there was one."""
        document = self._document
        valid = clean or (type(parsed) is dict and document.accepts(parsed))
        reader = Reader(exact=exact, effort=math.inf if valid else effort_for(len(text)))
        try:
            given = data = reader.arguments(text.decode())
            if type(data) is not dict:
                raise ArgumentError(f"The arguments must be a JSON object, not {show(data)}.")
            shape = text.translate(SHAPE)
            if parsed is None:
                _limit_depth(data, shape)
            read = list(reader.repairs)
            if not clean:
                data = Mender(reader, self._tool_names, self._reserved).arguments(document.closed.at(""), data)
            if not document.accepts(data):
                if not document.accepts(given):
                    raise refuse(problems(document.at(""), data))
                data, reader.repairs = given, read
            if reader.saw_fraction or HUGE in shape:
                data = settle(document.at(""), data)
            text = to_json(data)
            _limit_depth(data, text.translate(SHAPE))
            return data, text, tuple(reader.repairs)
        except TooMuchToMend:
            if type(parsed) is not dict:
                raise
            raise refuse(problems(document.at(""), parsed)) from None
        except RecursionError:
            raise ArgumentError(TOO_DEEP) from None
        except (UnicodeError, PydanticSerializationError):
            raise ArgumentError("The arguments hold half of a surrogate pair. Send valid Unicode.") from None


def _limit_depth(data: Any, shape: bytes) -> None:
    if shape.count(b"[") > MAX_DEPTH:
        check_depth(data)


def compile_schema(tool: str, schema: Schema, *, typed: bool) -> Document:
    """Raises `DefinitionError` unless `schema` is a valid JSON Schema that needs nothing from outside."""
    try:
        return Document(schema, python_patterns=typed)
    except Exception as error:
        path = list(getattr(error, "instance_path", ()))
        where = f", parameter {path[1]!r}" if path[:1] == ["properties"] and path[1:] else ""
        raise DefinitionError(
            f"Tool {tool!r}{where}: not a valid JSON Schema: {getattr(error, 'message', error)}."
        ) from error


def _objections(error: ValidationError, data: Any) -> Iterator[Fault]:
    """What pydantic refuses although the schema allows it: users' validators, and rules that no keyword states."""
    for item in error.errors(include_url=False, include_input=False)[: MOST_PROBLEMS * 4]:
        if item["type"] == "union_tag_invalid" and item["ctx"]["discriminator"] == "fits()":
            continue  # It is from a guard in `unions`, and another member has the reason.
        message, cause = item["msg"], item.get("ctx", {}).get("error")
        if isinstance(cause, BaseException):
            is_own = (trace := cause.__traceback__) and raised_in(cause, trace.tb_frame.f_globals)
            message = str(cause) if is_own else f"refused ({type(cause).__name__})"
        path, value = [], data
        for step in item["loc"]:  # pydantic also lists the members of unions here, which mean nothing to a model.
            if step in (value if type(value) is dict else range(len(value)) if type(value) is list else ()):
                path.append(step)
                value = value[step]
        yield Fault(tuple(path), "invalid", message)
