import asyncio
import json

import pytest
from support import calls, run_python

from fcall import ApprovalRequired, FunctionCallingAgent, FunctionRegistry, LLMResponse, ModelError, Usage, tool
from fcall.testing import ScriptedModel

pytest.importorskip("opentelemetry.sdk", reason="these tests need opentelemetry-sdk")

from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as conventions
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from fcall.trace import OpenTelemetryListener


class Named(ScriptedModel):
    provider, model = "gemini", "flash"


class Telemetry:
    def __init__(self):
        self.provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.spans, self.span = exporter.get_finished_spans, self.provider.get_tracer("app").start_as_current_span

    def agent(self, replies, tools=(), **options):
        return FunctionCallingAgent(Named(replies), tools, listeners=[OpenTelemetryListener(self.provider, **options)])

    def paths(self):
        by_id = {span.context.span_id: span for span in self.spans()}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return [path(span) for span in self.spans()]

    def errors(self):
        failed = [span for span in self.spans() if span.status.status_code is trace.StatusCode.ERROR]
        return {span.name: span.attributes["error.type"] for span in failed}


@pytest.fixture
def otel(caplog):
    yield Telemetry()
    complaints = [r for r in caplog.get_records("call") if r.name != "fcall" or "Listener" in r.getMessage()]
    assert not complaints
    assert not trace.get_current_span().get_span_context().is_valid


def shout(text: str) -> str:
    return text.upper()


def test_spans_and_metrics_follow_the_conventions(otel, side):
    reader = InMemoryMetricReader()
    replies = [calls(("shout", "{text: 'a'}"), usage=Usage(10, 5, 4, 2), id="r1"), LLMResponse("A", usage=Usage(20, 1))]
    side.run(otel.agent(replies, [shout], meter_provider=MeterProvider([reader])), "Go.")
    request, call, last, run = otel.spans()
    assert [span.name for span in (request, call, run)] == ["chat flash", "execute_tool shout", "invoke_agent"]
    assert [span.kind.name for span in (request, call, run)] == ["CLIENT", "INTERNAL", "INTERNAL"]
    assert dict(request.attributes) == {
        conventions.GEN_AI_OPERATION_NAME: conventions.GenAiOperationNameValues.CHAT.value,
        conventions.GEN_AI_PROVIDER_NAME: conventions.GenAiProviderNameValues.GCP_GEMINI.value,
        conventions.GEN_AI_REQUEST_MODEL: "flash",
        conventions.GEN_AI_RESPONSE_ID: "r1",
        conventions.GEN_AI_RESPONSE_FINISH_REASONS: ("tool_call",),
        conventions.GEN_AI_USAGE_INPUT_TOKENS: 10,
        conventions.GEN_AI_USAGE_OUTPUT_TOKENS: 5,
        conventions.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: 4,
        conventions.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: 2,
    }
    assert dict(call.attributes) == {
        conventions.GEN_AI_OPERATION_NAME: conventions.GenAiOperationNameValues.EXECUTE_TOOL.value,
        conventions.GEN_AI_TOOL_NAME: "shout",
        conventions.GEN_AI_TOOL_TYPE: "function",
        conventions.GEN_AI_TOOL_CALL_ID: "c0",
        "fcall.tool.repairs": 2,
    }
    assert last.attributes[conventions.GEN_AI_RESPONSE_FINISH_REASONS] == ("stop",)
    assert run.attributes[conventions.GEN_AI_USAGE_INPUT_TOKENS] == 30
    metrics = {
        m.name: m.data.data_points for m in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    }
    tokens = metrics[gen_ai_metrics.GEN_AI_CLIENT_TOKEN_USAGE]
    assert {point.attributes[conventions.GEN_AI_TOKEN_TYPE]: point.sum for point in tokens} == {
        "input": 30,
        "output": 6,
    }
    assert metrics[gen_ai_metrics.GEN_AI_CLIENT_OPERATION_DURATION][0].count == 2


@pytest.mark.parametrize("parallel", [False, True])
def test_spans_nest_under_the_app_s_and_a_tool_s_own_under_its_call(otel, side, parallel):
    @tool(parallel=parallel)
    def query() -> None:
        with otel.span("SELECT"):
            FunctionRegistry([shout]).call("shout", {"text": "a"})

    @tool(parallel=parallel)
    async def ask() -> str:
        return (await FunctionCallingAgent(ScriptedModel(["Hi."])).arun("Hi.")).output

    with otel.span("GET"):
        side.run(otel.agent([calls("query", "ask"), "Done."], [query, ask]), "Go.")
    assert "GET > invoke_agent > execute_tool query > SELECT > execute_tool shout" in otel.paths()
    assert "GET > invoke_agent > execute_tool ask > invoke_agent > chat" in otel.paths()
    assert len(otel.spans()) == 10


def test_interleaved_streams_keep_their_own_traces(otel):
    streams = [otel.agent([calls(("shout", {"text": "a"})), "A"], [shout]).stream("Go.") for _ in range(2)]
    for _ in zip(*streams, strict=True):
        assert not trace.get_current_span().is_recording()
    assert otel.paths().count("invoke_agent > execute_tool shout") == 2
    assert len({span.context.trace_id for span in otel.spans()}) == 2
    assert sum(conventions.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK in span.attributes for span in otel.spans()) == 2


def test_no_content_and_no_exception_text_is_recorded_by_default(otel):
    def crash(text: str) -> None:
        raise ValueError("SECRET")

    reply = LLMResponse("SECRET", calls(("shout", {"text": "SECRET"}), ("crash", {"text": "SECRET"})).tool_calls)
    with pytest.raises(ModelError):
        otel.agent([reply, OSError("SECRET")], [shout, crash]).run("SECRET", context={"user": "SECRET"})
    assert "SECRET" not in "".join(span.to_json() for span in otel.spans())
    assert otel.errors() == {"execute_tool crash": "failed", "chat flash": "ModelError", "invoke_agent": "ModelError"}


def test_content_is_recorded_on_request(otel):
    otel.agent([calls(("shout", {"text": "a"})), "A!"], [shout], content=True).run("Go.")
    _, call, request, _ = (span.attributes for span in otel.spans())
    assert json.loads(call[conventions.GEN_AI_TOOL_CALL_ARGUMENTS]) == {"text": "a"}
    assert call[conventions.GEN_AI_TOOL_CALL_RESULT] == "A"
    assert [(m["role"], *m["parts"]) for m in json.loads(request[conventions.GEN_AI_INPUT_MESSAGES])] == [
        ("user", {"type": "text", "content": "Go."}),
        ("assistant", {"type": "tool_call", "id": "c0", "name": "shout", "arguments": {"text": "a"}}),
        ("tool", {"type": "tool_call_response", "id": "c0", "response": "A"}),
    ]
    assert json.loads(request[conventions.GEN_AI_OUTPUT_MESSAGES]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "A!"}], "finish_reason": "stop"}
    ]


def test_a_pause_is_no_error_and_each_part_counts_its_own_tokens(otel):
    agent = otel.agent([calls(("shout", {"text": "a"}), usage=Usage(10, 1)), LLMResponse("A", usage=Usage(20, 1))])
    agent.register_function(shout, approval=True)
    with pytest.raises(ApprovalRequired) as stop:
        agent.run("Go.")
    run = agent.resume(stop.value.run, approve=lambda call: True)
    names = "fcall.run.id", "fcall.run.paused", "fcall.run.resumed", conventions.GEN_AI_USAGE_INPUT_TOKENS
    parts = [[span.attributes[name] for name in names] for span in otel.spans() if span.name == "invoke_agent"]
    assert parts == [[run.id, True, False, 10], [run.id, False, True, 20]]
    assert otel.errors() == {}


@pytest.mark.parametrize("in_agent", [False, True])
def test_cancelling_ends_every_span(otel, in_agent):
    async def main():
        started = asyncio.Event()

        async def hang() -> None:
            started.set()
            await asyncio.Event().wait()

        registry = FunctionRegistry([hang], listeners=[OpenTelemetryListener(otel.provider)])
        work = otel.agent([calls("hang")], [hang]).arun("Go.") if in_agent else registry.acall("hang")
        task = asyncio.ensure_future(work)
        await started.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert otel.errors() == {"execute_tool hang": "interrupted"} | (
        {"invoke_agent": "CancelledError"} if in_agent else {}
    )


def test_traces_need_no_extra_and_the_listener_names_its_own():
    code = """
        import sys
        sys.modules["opentelemetry"] = None
        from fcall.trace import TraceLogger
        try:
            from fcall.trace import OpenTelemetryListener
        except ImportError as error:
            print(error)
    """
    assert "[otel]" in run_python(code)
