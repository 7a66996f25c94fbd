"""Find the arguments that break a tool before a model does. Needs the `testing` extra and no key."""

from typing import Annotated

from hypothesis import given
from pydantic import Field

from fcall import FunctionRegistry, tool
from fcall.testing import arguments, check, invalid_arguments


@tool
def first_try(cents: int, people: int) -> list[int]:
    """Split a bill.

    :param amount: The whole bill, in cents.
    """
    return [cents // people] * people + [0] * (cents % people)


@tool
def split(cents: Annotated[int, Field(ge=0)], people: Annotated[int, Field(ge=1, le=50)]) -> list[int]:
    """Split a bill as evenly as can be.

    :param cents: The whole bill.
    """
    share, left = divmod(cents, people)
    return [share + (person < left) for person in range(people)]


registry = FunctionRegistry([split])


def test_the_tools_are_sound():
    check(registry, run=True)


@given(arguments(split))
def test_no_cent_is_lost(sent):
    assert sum(registry.call("split", sent).unwrap()) == sent["cents"]


@given(invalid_arguments(split))
def test_a_near_miss_is_refused(sent):
    assert registry.call("split", sent).error == "invalid_arguments"


if __name__ == "__main__":
    try:
        check(first_try, run=True, examples=20)
    except AssertionError as findings:
        print(findings)
    test_the_tools_are_sound()
    test_no_cent_is_lost()
    test_a_near_miss_is_refused()
    print("\nThe second version passes.")
