import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import call_once, run_python

from fcall import FunctionRegistry, ToolError
from fcall.toolkits import calculate


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4", 14),
        ("7 / 2", 3.5),
        ("7 // 2 + 7 % 4 + 7%4", 9),
        ("-2**2", -4),
        ("2**-1", 0.5),
        ("2**200", 2**200),
        ("5000000**2", 25 * 10**12),
        ("1.0000001**10000000", 1.0000001**10000000),
        ("sqrt(16) + log10(1000) + ln(e) + log(8, 2)", 11),
        ("sin(pi / 2)", 1),
        ("round(2.567, ndigits=2)", 2.57),
        ("max(1, 5) + min([4, 2]) + sum((1, 2, 3))", 13),
        ("mean([1, 2, 6]) + median(1, 9, 2)", 5),
        ("factorial(1000)", math.factorial(1000)),
        ("comb(52, 5) + perm(5, 2) + comb(2, 5)", 2598980),
        ("gcd(12, 18) * lcm(4, 6) * prod([2, 3])", 432),
        ("pow(2, 10**20, 7)", pow(2, 10**20, 7)),
        ("9.11 > 9.9", False),
        ("2^10", 1024),
        ("2 * 3^2 + 1", 19),
        ("math.sqrt(4) * math.pi", 2 * math.pi),
        ("SQRT(4) * PI", 2 * math.pi),
        ("（１２ − 2）× 3 ÷ 2 =", 15),
        ("\ufeff  1 +\r\n 2\n", 3),
    ],
    ids=lambda value: str(value)[:30],
)
def test_arithmetic_as_models_write_it(expression, value):
    assert calculate(expression) == value


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("__import__('os')", "'__import__' cannot be used"),
        ("__import__('os').getcwd()", "Only numbers"),
        ("(1).__class__", "Only numbers"),
        ("[x for x in [1]]", "Only numbers"),
        ("(lambda: 1)()", "Only numbers"),
        ("2(3)", "Write * to multiply"),
        ("1 << 5", "Only numbers"),
        ("'a' * 5", "real numbers"),
        ("(-8) ** 0.5", "real numbers"),
        ("[1] * 5", "no number"),
        ("1,000 + 2", "thousands separator"),
        ("200 * 15% + 3", "percentage"),
        ("1 # one\n+ 2", "comments"),
        ("x = 1", "not an arithmetic expression"),
        ("1; 2", "not an arithmetic expression"),
        ("2²", "not an arithmetic expression"),
        ("", "not an arithmetic expression"),
        ("sqrt", "cannot be used"),
        ("pi(2)", "cannot be used"),
        ("1 / 0", "Division by zero"),
        ("sqrt(-1)", "cannot be worked out"),
        ("1e308 * 10", "too large"),
        ("1e999", "too large"),
        ("1+" * 4000 + "1", "sum("),
        ("1" * 10_001, "longer than"),
    ],
    ids=lambda value: value[:30],
)
def test_a_refusal_names_its_cause(expression, cause):
    result = call_once(calculate, {"expression": expression})
    assert isinstance(result.exception, ToolError)
    assert cause in result.content


def test_endless_work_is_refused_before_it_starts():
    code = """
        from fcall import ToolError
        from fcall.toolkits import calculate
        for expression in [
            "9**9**9", "9^9^9", "pow(9, 9**9)", "3999999**3999999", "(10**3000)**3000", "10**3000 * 10**3000",
            "factorial(10**9)", "perm(10**9)", "comb(10**9, 10**8)", "round(5, -10**9)", "exp(10**6)",
            "pow(3, 10**3999, 10**3999 + 1)", "prod(" + "9**4000," * 1000 + ")", "factorial(factorial(20))",
        ]:
            try:
                calculate(expression)
            except ToolError as error:
                print("too large" in str(error))
    """
    assert run_python(code, megabytes=300, timeout=60).split() == ["True"] * 14


PIECES = "1 0 2.5 9**99 - + * / // % ** ( ) [ ] , = < pi sqrt( sum( comb( round( pow( stdev( lcm( k= ** \0 ' ."


@given(st.lists(st.sampled_from(PIECES.split()), max_size=9).map(" ".join))
def test_any_text_gives_a_finite_number_or_a_tool_error(expression):
    result = FunctionRegistry([calculate]).call("calculate", {"expression": expression})
    assert abs(result.value) < math.inf if result.ok else isinstance(result.exception, ToolError)
