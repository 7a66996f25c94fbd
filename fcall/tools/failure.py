"""Which exceptions were written for a caller. The text of any other may hold a secret."""

from __future__ import annotations

import opcode
from types import TracebackType

_RAISE = opcode.opmap["RAISE_VARARGS"]


def raised_in(error: BaseException, module: object) -> bool:
    """Whether the exception began at a `raise` statement in the module that has these globals."""
    last: TracebackType | None = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return (
        last is not None and last.tb_frame.f_globals is module and last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE
    )


def text_of(error: BaseException) -> str:
    try:
        return str(error) or type(error).__name__
    except Exception:
        return type(error).__name__
