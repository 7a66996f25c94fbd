"""One run of two rounds, into which a fault can be put at any step. Each call that starts is noted in a ledger."""

from pathlib import Path

from support import calls

from fcall import FunctionCallingAgent, FunctionRegistry, LLMResponse, RunResult

STEPS = ["request 0", "call a", "call b", "request 1", "call c", "call d", "request 2"]


def build(ledger, at=None, fault=lambda: None, listeners=(), **options):
    class Model:
        def invoke_with_tools(self, messages, tools):
            turn = sum(message["role"] == "assistant" for message in messages)
            if at == f"request {turn}":
                fault()
            names = ["ab", "cd", ""][turn]
            return calls(*(("work", {"name": name}) for name in names)) if names else LLMResponse("Done")

    def work(name: str):
        with Path(ledger).open("a") as file:
            file.write(name)
        if at == f"call {name}":
            fault()
        return name

    return FunctionCallingAgent(Model(), FunctionRegistry([work], **options), listeners=listeners)


def resume_all(folder):
    for saved in Path(folder).glob("*.json"):
        agent = build(saved.with_suffix(".ledger"), approval=True)
        run = agent.resume(RunResult.from_json(saved.read_text()), approve=lambda call: True)
        saved.write_text(run.to_json())
