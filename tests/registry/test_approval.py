import pickle

import pytest
from support import calls

from fcall import ApprovalRequired, DefinitionError, FunctionRegistry, LLMResponse, ToolCall, tool


@pytest.fixture
def ran():
    return []


@pytest.fixture
def registry(ran):
    @tool(approval=lambda values: 1 / values["cents"] and values["cents"] > values["free"])
    def pay(cents: int, free: int = 10, notes: list[str] = []):
        ran.append((cents, *notes))

    return FunctionRegistry([pay])


def pay(*amounts, **more):
    return calls(*(("pay", {"cents": cents}) for cents in amounts), **more)


def pending(registry, reply, approve=None):
    with pytest.raises(ApprovalRequired) as caught:
        registry.respond(reply, {"key": "hunter2"}, approve)
    return caught.value.pending


def test_with_no_answer_nothing_in_the_reply_runs(registry, ran):
    (call,) = pending(registry, pay(1, "50"))
    assert (call.name, call.arguments, call.context) == ("pay", {"cents": 50, "free": 10, "notes": []}, {})
    assert not ran


@pytest.mark.parametrize("answer", [False, None, 1, "yes", "", [True]])
def test_only_true_approves(registry, ran, answer, side):
    async def later(call):
        return answer

    key = pending(registry, pay(50))[0].key
    for approve in (lambda call: answer, later, {key: answer}):
        (result,) = side.respond(registry, pay(50), approve=approve).results
        assert result.error == "denied"
        assert ("Reason: yes" in result.content) == (answer == "yes")
    assert not ran


def test_answers_by_key_fit_each_call_alone(registry, ran, side):
    first, second = (call.key for call in pending(registry, pay(50, 50)))
    assert [call.key for call in pending(registry, pay(50, 50), {first: True})] == [first, second]
    turn = side.respond(registry, pay(50, 50), approve={first: "once is enough", second: True})
    assert ([result.error for result in turn.results], ran) == (["denied", None], [(50,)])


def test_an_approval_fits_neither_an_edited_call_nor_another_reply(registry, ran):
    answers = {pending(registry, pay(50, id="one"))[0].key: True}
    assert pending(registry, pay(51, id="one"), answers)
    assert pending(registry, pay(50, id="two"), answers)
    assert not ran


def test_a_call_with_no_id_keeps_its_key(registry):
    reply = LLMResponse(None, [ToolCall("", "pay", {"cents": 50})])
    assert registry.respond(reply, approve={pending(registry, reply)[0].key: True}).results[0].ok


def test_a_direct_call_needs_approval_too(registry, side):
    with pytest.raises(ApprovalRequired) as caught:
        side.call(registry, "pay", {"cents": 50})
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.run is None
    assert side.call(registry, "pay", {"cents": 50}, approve={error.pending[0].key: True}).ok


def test_an_approver_cannot_edit_the_call(registry, ran):
    def approve(call):
        call.arguments["cents"] = 999
        call.arguments["notes"].append("edited")
        return True

    registry.call("pay", {"cents": 50, "notes": ["a"]}, approve=approve)
    assert ran == [(50, "a")]


def test_a_predicate_or_an_approver_that_crashes_runs_nothing(registry, ran):
    assert registry.call("pay", {"cents": 0}).error == "failed"
    with pytest.raises(ZeroDivisionError):
        registry.respond(pay(1, 50), approve=lambda call: 1 / 0)
    with pytest.raises(DefinitionError, match="callback"):
        registry.respond(pay(1, 50), approve=True)
    assert not ran
