"""Arithmetic on simpleeval. Its own limits let `3999999**3999999` through, so every step is bounded here."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

from fcall import ToolError, tool

MOST_CHARS = 10_000
MOST_DIGITS = 4_000
_TOO_LARGE = 10**MOST_DIGITS

_CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
_FROM_MATH = (
    "sqrt isqrt exp expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "degrees radians hypot floor ceil trunc fabs fmod copysign gcd erf erfc gamma lgamma"
)
_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword, ast.Name, ast.Constant)
_FULL_WIDTH = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_SIGNS = _FULL_WIDTH | str.maketrans({"×": "*", "÷": "/", "−": "-", "π": "pi", "\ufeff": ""})


@tool
def calculate(expression: str) -> int | float:
    """Work out an arithmetic expression, such as `(17 - 9) * sqrt(2)`.

    It has + - * / // % ** (or ^), comparisons, pi, e, and the usual functions: sqrt, exp, log (natural), log10, sin
    (radians), floor, round, abs, min, max, sum, mean, factorial, comb, gcd and more.

    Args:
        expression: Numbers only: no units, variables or thousands separators.
    """
    evaluator = _evaluator()
    try:
        tree = ast.parse(_as_python(expression), mode="eval")
        _check(tree, evaluator)
        return _number(evaluator.eval(expression, tree.body))
    except SyntaxError as error:
        raise ToolError(f"This is not an arithmetic expression: {error.msg}.") from None
    except ZeroDivisionError:
        raise ToolError("Division by zero.") from None
    except OverflowError:
        raise ToolError(f"A number is too large: over {MOST_DIGITS} digits, or 1e308 if it is not whole.") from None
    except (RecursionError, MemoryError):
        raise ToolError("The expression is nested too deep. For many terms, use sum([...]).") from None
    except (TypeError, ValueError) as error:
        raise ToolError(f"This cannot be worked out: {error}.") from None


def _as_python(expression: str) -> str:
    if len(expression) > MOST_CHARS:
        raise ToolError(f"The expression is longer than {MOST_CHARS} characters.")
    text = " ".join(expression.translate(_SIGNS).lower().split()).removesuffix("=")
    if "#" in text:
        raise ToolError("Leave out comments.")
    if re.search(r"\d%(?! ?[\w.(])", text):  # Python reads `200 * 15% + 3` as a remainder.
        raise ToolError("% is the remainder of a division. For a percentage, write 15/100.")
    return re.sub(r"\bmath\.", "", text).replace("^", "**")


def _check(tree: ast.AST, evaluator: Any) -> None:
    """Refuses all that is not arithmetic, before any of it is worked out."""
    called = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            called.add(node.func)
        elif isinstance(node, ast.Name):
            if node.id not in (evaluator.functions if node in called else _CONSTANTS):
                known = f"constants are {', '.join(_CONSTANTS)}; the functions, {', '.join(evaluator.functions)}"
                raise ToolError(f"{node.id[:40]!r} cannot be used here. The {known}.")
        elif type(node) not in _ALLOWED or isinstance(node, ast.Call):
            raise ToolError("Only numbers, arithmetic signs and math functions are allowed. Write * to multiply.")
        elif isinstance(node, ast.Constant):
            _number(node.value)


def _number(value: Any) -> int | float:
    if isinstance(value, (list, tuple)):
        raise ToolError("A list is no number. Write 1234.5 with a decimal point and no thousands separator.")
    if not isinstance(value, (int, float)):
        raise ToolError("Only real numbers can be worked with.")
    if not abs(value) < _TOO_LARGE:
        raise OverflowError
    return value


def _bounded(fn: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values, **named: _number(fn(*map(_number, values), **{k: _number(v) for k, v in named.items()}))


def _of_many(fn: Callable[[Any], Any]) -> Callable[..., Any]:
    """Takes `f(1, 2)` and `f([1, 2])` alike."""
    bounded = _bounded(lambda *values: fn(values))
    return lambda *values: bounded(*values[0] if len(values) == 1 and isinstance(values[0], (list, tuple)) else values)


def _running(step: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Checks the size after each step, and not only at the end."""
    return _of_many(lambda values: reduce(_bounded(step), values, 1))


def _power(base: Any, exponent: Any, modulus: Any = None) -> Any:
    if modulus is not None:
        _afford(int(exponent).bit_length() * int(modulus).bit_length() ** 2, 1024**3)
    elif abs(base) > 1 and exponent > 0:
        _afford(exponent * math.log10(abs(base)), MOST_DIGITS)
    else:
        # Python takes a step for each bit of a whole exponent, also where the base is 1.
        _afford(int(exponent).bit_length(), 1024)
    return pow(base, exponent, modulus)


def _perm(n: int, k: int | None = None) -> int:
    if (k := n if k is None else k) <= n and n > 1:
        _afford(k * math.log10(n), 2 * MOST_DIGITS)
    return math.perm(n, k)


def _comb(n: int, k: int) -> int:
    if (fewer := min(k, n - k)) > 0:
        _afford(fewer * (math.log10(n) - math.log10(fewer)), MOST_DIGITS)
    return math.comb(n, k)


def _round(number: Any, ndigits: int | None = None) -> Any:
    _afford(abs(ndigits or 0), MOST_DIGITS)
    return round(number, ndigits)


def _afford(cost: float, most: float) -> None:
    if cost > most:
        raise OverflowError


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ALLOWED = {*_SYNTAX, ast.List, ast.Tuple, ast.Load, *_OPERATORS}


@cache
def _evaluator() -> Any:
    import statistics

    from simpleeval import EvalWithCompoundTypes  # type: ignore[import-untyped,unused-ignore]

    plain: dict[str, Callable[..., Any]] = {name: getattr(math, name) for name in _FROM_MATH.split()}
    plain |= {"abs": abs, "int": int, "float": float, "round": _round, "pow": _power, "ln": math.log}
    plain |= {"factorial": lambda n: _perm(n), "perm": _perm, "comb": _comb}
    of_many: dict[str, Callable[..., Any]] = {"min": min, "max": max, "sum": sum, "fsum": math.fsum}
    of_many |= {"mean": statistics.mean, "median": statistics.median, "stdev": statistics.stdev}
    functions = {name: _bounded(fn) for name, fn in plain.items()}
    functions |= {name: _of_many(fn) for name, fn in of_many.items()}
    functions |= {"prod": _running(operator.mul), "lcm": _running(math.lcm)}
    evaluator = EvalWithCompoundTypes({sign: _bounded(fn) for sign, fn in _OPERATORS.items()}, {}, _CONSTANTS)
    evaluator.functions = functions  # Given to the constructor, they would be joined by list, dict and set.
    return evaluator
