"""One reply in each provider's wire format, whole or as a stream, and the meaning of a request in any of them."""

import asyncio
import json
from functools import cache

from loopback import Events, chat, chunk

from fcall import models
from fcall.events import TextDelta

FORMATS = ["openai", "openai-responses", "anthropic", "gemini"]
_CLASSES = dict(zip(FORMATS, ["OpenAIChat", "OpenAIResponses", "AnthropicMessages", "Gemini"], strict=True))
_ENDS = {
    "openai": {"end": None, "length": "length", "refusal": "content_filter"},
    "openai-responses": {"end": None, "length": "max_output_tokens", "refusal": "content_filter"},
    "anthropic": {"end": "end_turn", "length": "max_tokens", "refusal": "refusal", "pause": "pause_turn"},
    "gemini": {"end": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"},
}


def model_at(server, format, **settings):
    url = server.url if format.startswith("openai") else server.root
    return getattr(models, _CLASSES[format])("m", **{"base_url": url, "api_key": "test-key", **settings})


@cache
def sdk_client(root, format):
    if format == "gemini":
        from google import genai

        return genai.Client(api_key="test-key", vertexai=False, http_options={"base_url": root})
    if format == "anthropic":
        import anthropic

        return anthropic.Anthropic(base_url=root, api_key="test-key", max_retries=0)
    import openai

    return openai.OpenAI(base_url=root + "/v1", api_key="test-key", max_retries=0)


def sdk_create(server, format, messages, stream=False, tools=None):
    """A request as an app's own loop makes it."""
    client, more = sdk_client(server.root, format), {"tools": tools} if tools else {}
    if format == "gemini":
        generate = client.models.generate_content_stream if stream else client.models.generate_content
        answer = generate(
            model="m", contents=messages, config={**more, "automatic_function_calling": {"disable": True}}
        )
    elif format == "anthropic":
        answer = client.messages.create(model="m", max_tokens=99, messages=messages, stream=stream, **more)
    elif format == "openai":
        answer = client.chat.completions.create(model="m", messages=messages, stream=stream, **more)
    else:
        answer = client.responses.create(model="m", input=messages, stream=stream, **more)
    return list(answer) if stream else answer


def prompt_in(format):
    return {"role": "user", "parts": [{"text": "Go."}]} if format == "gemini" else {"role": "user", "content": "Go."}


def streamed(agent, side, prompt="Go.", **options):
    """The pieces of text, and the run."""

    async def collect():
        return [event async for event in agent.astream(prompt, **options)]

    events = asyncio.run(collect()) if side.is_async else list(agent.stream(prompt, **options))
    return [event.text for event in events if isinstance(event, TextDelta)], events[-1].run


def whole(format, text=None, *calls, stop="end"):
    """A reply with a call for each pair of name and arguments, and 10 tokens in and 5 out."""
    end, usage = _ENDS[format][stop], {"input_tokens": 10, "output_tokens": 5}
    if format == "openai":
        return chat(text, *calls, finish=end)
    if format == "openai-responses":
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items = [{"type": "message", "id": "msg", "role": "assistant", "content": content}] * bool(text) + [
            {"type": "function_call", "id": f"fc_{i}", "call_id": f"call_{i}", "name": name, "arguments": _text(sent)}
            for i, (name, sent) in enumerate(calls)
        ]
        status = {"status": "incomplete", "incomplete_details": {"reason": end}} if end else {"status": "completed"}
        return {"id": "r", "object": "response", "output": items, "usage": usage, **status}
    if format == "anthropic":
        blocks = [{"type": "text", "text": text}] * bool(text) + [
            {"type": "tool_use", "id": f"call_{i}", "name": name, "input": sent} for i, (name, sent) in enumerate(calls)
        ]
        return {
            "id": "r",
            "type": "message",
            "role": "assistant",
            "content": blocks,
            "stop_reason": end,
            "usage": usage,
        }
    parts = [{"text": text}] * bool(text) + [{"functionCall": {"name": name, "args": sent}} for name, sent in calls]
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5}
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": end}], "usageMetadata": usage}


def _text(sent):
    return sent if isinstance(sent, str) else json.dumps(sent)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chunks(format, reply, split=halves):
    """The stream that says what a whole reply says."""
    return list(_STREAMS[format](reply, split))


def served(format, reply, stream):
    return Events(chunks(format, reply)) if stream else reply


def _openai_chunks(reply, split):
    message = reply["choices"][0]["message"]
    yield chunk(role="assistant")
    yield from (chunk(content=piece) for piece in (split(message["content"]) if message["content"] else ()))
    for index, call in enumerate(message.get("tool_calls", ())):
        yield chunk(tool_calls=[{**call, "index": index, "function": {**call["function"], "arguments": ""}}])
        for piece in split(call["function"]["arguments"]):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk(reply["choices"][0]["finish_reason"])
    yield chunk() | {"choices": [], "usage": reply["usage"]}


def _responses_chunks(reply, split):
    yield {"type": "response.created", "response": {"id": "r", "status": "in_progress", "output": []}}
    for index, item in enumerate(reply["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0, "logprobs": []}
            yield {"type": "response.output_item.added", "item": item | {"content": []}, **place}
            yield {"type": "response.content_part.added", "part": part | {"text": ""}, **place}
            yield from ({"type": "response.output_text.delta", "delta": one, **place} for one in split(part["text"]))
        elif item["type"] == "function_call":
            yield {"type": "response.output_item.added", "item": item | {"arguments": ""}, **place}
            for piece in split(item["arguments"]):
                yield {"type": "response.function_call_arguments.delta", "delta": piece, **place}
        yield {"type": "response.output_item.done", "item": item, "output_index": index}
    yield {"type": f"response.{reply['status']}", "response": reply}


def _anthropic_chunks(reply, split):
    start = reply | {"content": [], "stop_reason": None, "usage": reply["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(reply["content"]):
        growing = [field for field in ("text", "thinking", "signature", "input") if field in block]
        empty = {field: {} if field == "input" else "" for field in growing}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for field in growing:
            kind, key = ("input_json", "partial_json") if field == "input" else (field, field)
            for piece in [block[field]] if field == "signature" else split(_text(block[field])):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{kind}_delta", key: piece}}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": {"output_tokens": 5}}
    yield {"type": "message_stop"}


def _gemini_chunks(reply, split):
    (candidate,) = reply["candidates"]
    for part in candidate["content"]["parts"]:
        for piece in [part | {"text": text} for text in split(part["text"])] if "text" in part else [part]:
            yield {"candidates": [{"content": {"role": "model", "parts": [piece]}}]}
    yield reply | {"candidates": [candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}]}


_STREAMS = dict(zip(FORMATS, [_openai_chunks, _responses_chunks, _anthropic_chunks, _gemini_chunks], strict=True))


def items_of(body):
    return body.get("messages") or body.get("input") or body.get("contents")


def meaning(items):
    """The calls, as name and arguments, and the text of each result, in any format's messages.

    Asserts what every provider asks: each call has its result, in order, before the model speaks again.
    """
    calls, results, waiting = [], [], []

    def call(id, name, sent):
        calls.append((name, json.loads(sent) if isinstance(sent, str) else sent))
        waiting.append(id)

    def result(id, content):
        assert waiting.pop(0) == id
        results.append(content if isinstance(content, str) else content[0]["text"])

    for item in items:
        assert not (waiting and item.get("role") in ("assistant", "model") and "type" not in item)
        inner = item.get("content") if isinstance(item.get("content"), list) else item.get("parts", ())
        for part in [item, *inner, *item.get("tool_calls", ())]:
            match part:
                case (
                    {"type": "function", "id": id, "function": {"name": name, "arguments": sent}}
                    | {"type": "function_call", "call_id": id, "name": name, "arguments": sent}
                    | {"type": "tool_use", "id": id, "name": name, "input": sent}
                ):
                    call(id, name, sent)
                case {"functionCall": sent}:
                    call(sent.get("id"), sent["name"], sent["args"])
                case (
                    {"role": "tool", "tool_call_id": id, "content": content}
                    | {"type": "function_call_output", "call_id": id, "output": content}
                    | {"type": "tool_result", "tool_use_id": id, "content": content}
                ):
                    result(id, content)
                case {"functionResponse": sent}:
                    result(sent.get("id"), str(next(iter(sent["response"].values()), "")))
    assert not waiting
    return calls, results
