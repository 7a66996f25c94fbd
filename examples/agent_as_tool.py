"""A front desk hands a refund to a billing agent, which gets the same user and the same approver."""

from fcall import FunctionCallingAgent, Injected, LLMResponse, ToolCall, Usage, tool
from fcall.testing import ScriptedModel


@tool(approval=True)
def refund(order_id: int, user: Injected[str]) -> str:
    """Pay an order back."""
    print(f"Refunding order {order_id} of {user}")
    return "Refunded."


def approve(call):
    print(f"Approving {call.name} {call.arguments}")
    return True


billing_model = ScriptedModel([ToolCall("1", "refund", {"order_id": 7}), LLMResponse("Done.", usage=Usage(80, 20))])
billing = FunctionCallingAgent(billing_model, [refund])

desk_model = ScriptedModel(
    [ToolCall("1", "billing", {"prompt": "Refund order 7."}), LLMResponse("It is refunded.", usage=Usage(40, 10))]
)
desk = FunctionCallingAgent(desk_model, [billing.as_tool("billing", "Handles payments and refunds.")])

run = desk.run("I want my money back for order 7.", context={"user": "customer-12"}, approve=approve)
print(run.output, f"({run.usage.total_tokens} tokens for both agents)")
