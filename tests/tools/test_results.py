"""What is inside a result is held to the same rules as the result itself."""

import itertools
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel, field_serializer
from support import call_once

from fcall import FunctionRegistry, Media, Tool, ToolError, ToolOutput


@dataclass
class Box:
    content: Any


class Model(BaseModel, extra="allow"):
    content: Any = None
    secret: str = "hunter2"

    @field_serializer("secret", when_used="json")
    def hide(self, secret):
        return "***"


class Stream(BaseModel):
    content: Iterable[int]


HOLDERS = {
    "dict": lambda inner: {"content": inner},
    "list": lambda inner: [inner],
    "dataclass": Box,
    "model": lambda inner: Model(content=[Box(inner)]),
    "extra": lambda inner: Model(other=inner),
    "generator": lambda inner: ({"content": inner} for _ in range(1)),
    "output": ToolOutput,
}


@pytest.fixture(params=HOLDERS)
def holder(request):
    return HOLDERS[request.param]


@pytest.fixture(params=[[], [lambda event: None]], ids=["alone", "heard"])
def call(request, side):
    return lambda fn, **options: side.call(
        FunctionRegistry([Tool(fn, name="f", **options)], listeners=request.param), "f"
    )


def test_the_value_of_an_inner_output_is_for_the_app_alone(holder):
    content = call_once(lambda: holder(ToolOutput("shown", value="hunter2"))).content
    assert "shown" in content
    assert "hunter2" not in content


@pytest.mark.parametrize("holder", [*HOLDERS.values(), lambda inner: Stream(content=inner)])
def test_an_inner_iterator_is_read_no_further_than_the_limit(holder):
    numbers = iter(range(100_000))
    result = call_once(lambda: holder(number for number in numbers), max_chars=200)
    assert "0,1,2" in result.content
    assert result.content.endswith("longer than 200 characters]")
    assert next(numbers) < 300


@pytest.mark.parametrize("error", [ToolError("The database is down."), SystemExit()])
def test_a_failure_of_an_iterator_is_the_calls(holder, error):
    def rows():
        yield 1
        raise error

    for fn in (rows, lambda: holder(rows())):
        result = call_once(fn)
        assert (result.error, result.exception) == ("failed", error)
        assert "[1" not in result.content


def test_generator_exit_is_a_failure_too(call):
    def leave():
        raise GeneratorExit

    assert call(leave).error == "failed"


def test_an_inner_iterator_is_read_on_the_tools_thread(call):
    def rows():
        made_on = threading.get_ident()
        return {"rows": (threading.get_ident() == made_on for _ in range(1))}

    assert call(rows).content == call(rows, timeout=5).content == '{"rows":[true]}'


def test_an_inner_iterator_is_read_within_the_timeout(call):
    release = threading.Event()
    assert call(lambda: {"rows": map(release.wait, [30])}, timeout=0.01).error == "timeout"
    release.set()


def test_a_dataclass_that_is_an_iterator_is_read(call):
    @dataclass
    class Countdown:
        left: int

        def __iter__(self):
            return self

        def __next__(self):
            self.left -= 1
            return self.left + 1 if self.left >= 0 else next(iter(()))

    assert call(lambda: Countdown(2)).content == "[2,1]"


def test_one_part_with_no_json_form_does_not_take_the_others_with_it():
    assert call_once(lambda: Model(content=b"\xff")).content == '{"content":"<bytes>","secret":"***"}'
    assert call_once(lambda: {1: "a", "1": "b"}).content == '{"1":"a","1 (2)":"b"}'


def test_media_can_be_returned_by_itself(call):
    image = Media(b"bytes", "image/png")
    result = call(lambda: image)
    assert (result.content, result.value, result.media) == ("image/png", image, (image,))
    assert call(lambda: [image]).content == '["<Media>"]'


def test_the_cache_tells_key_orders_apart_but_not_argument_orders():
    counter = itertools.count()
    registry = FunctionRegistry([Tool(lambda order, n: next(counter), name="f", cache=True)])
    sent = [
        {"order": {"a": 1, "b": 1}, "n": 1},
        {"n": 1, "order": {"a": 1, "b": 1}},
        {"order": {"b": 1, "a": 1}, "n": 1},
    ]
    assert [registry.call("f", each).value for each in sent] == [0, 0, 1]


@pytest.mark.parametrize("annotation", [list[int], set[int], Model, Box])
def test_the_cache_goes_by_the_content_of_an_argument(annotation):
    counter = itertools.count()

    def f(x: annotation):
        return next(counter)

    registry = FunctionRegistry([Tool(f, cache=True)])
    sent = [{"content": n} if annotation in (Model, Box) else [n] for n in (1, 2, 1)]
    assert [registry.call("f", {"x": each}).unwrap() for each in sent] == [0, 1, 0]


def test_media_from_a_path_has_its_name_and_type(tmp_path):
    (tmp_path / "Chart.PNG").write_bytes(b"bytes")
    assert Media.from_path(tmp_path / "Chart.PNG") == Media(b"bytes", "image/png", "Chart.PNG")
