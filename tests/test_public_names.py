import importlib
import re

import pytest
from support import ROOT, run_python

PUBLIC = {
    "fcall": """ApprovalRequired ArgumentError Caller Chat DefinitionError ErrorCode FcallError FunctionCallingAgent
        FunctionRegistry Injected LLMResponse LimitExceeded MaxDepthExceeded Media ModelError PendingCall Request
        RunResult RunStopped SavedRunError Tool ToolCall ToolError ToolOutput ToolResult Turn Usage tool""",
    "fcall.errors": """ApprovalRequired ArgumentError DefinitionError Fault FcallError LimitExceeded MaxDepthExceeded
        MissingExtraError ModelError RunStopped SavedRunError ToolError UnknownToolError""",
    "fcall.events": "Event Listener ModelAsked ModelReplied RunEnded RunStarted TextDelta ToolFinished ToolStarted",
    "fcall.formats": "FormatName objections",
    "fcall.models": "AnthropicMessages Gemini Model OpenAIChat OpenAIResponses Prompted Request ainvoke model_from",
    "fcall.agents": """ActiveRun AnswerTool Chat Continue Finish FunctionCallingAgent PlanSolveAgent ReActAgent
        ReActStep ReflectionAgent SimpleAgent Verdict current_run react_steps verdicts""",
    "fcall.limits": "Limits RateLimit",
    "fcall.usage": "ToolStats ToolUsage UNKNOWN",
    "fcall.summaries": "PROMPT Summaries estimate_tokens",
    "fcall.toolkits": "Files Python calculate",
    "fcall.testing": "ScriptedModel arguments check invalid_arguments",
    "fcall.search": "Embed HistoryError LocalEmbedder Mistake OpenAIEmbedder ToolReport ToolSearch",
    "fcall.plugins": "GROUP LazyTool ManifestError available load_manifest load_plugin manifest",
    "fcall.mcp": "MCPConnection MCPConnectionError make_server serve",
    "fcall.trace": "TraceError TraceLogger read render",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_are_these_and_the_reference_has_each(name):
    if name == "fcall.mcp":
        pytest.importorskip("mcp", reason="the mcp extra needs Python 3.11")
    module, names = importlib.import_module(name), PUBLIC[name].split()
    assert sorted(module.__all__) == names
    assert all(getattr(module, each) is not None and each in dir(module) for each in names)
    assert set(names) <= set(re.findall(r"`(\w+)[`(]", (ROOT / "docs/api.md").read_text("utf-8")))
    assert not hasattr(module, "no_such_name")


def test_the_agent_loads_no_sdk_and_no_optional_part():
    loaded = set(run_python("import sys; from fcall import *; print(*sys.modules)").split())
    assert "fcall.agents" in loaded
    assert loaded.isdisjoint(["openai", "anthropic", "google.genai", *list(PUBLIC)[6:], "fcall.cli"])
