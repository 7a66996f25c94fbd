"""Put the chunks of a streamed chat completion together as a whole one."""

from __future__ import annotations

import json
from typing import Any

from fcall.errors import ModelError
from fcall.formats.reply import raise_if_error

_GROWING = ("refusal", "reasoning_content", "reasoning")
_ORDINARY_ENDS = (None, "stop", "tool_calls")


class _Call:
    def __init__(self, index: Any, id: str | None = None, name: str = "") -> None:
        self.index, self.id, self.name = index, id, name
        self.pieces: list[str] = []
        self.extra: Any = None
        self.just_named = False

    def is_complete(self) -> bool:
        if not self.pieces or not self.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            json.loads("".join(self.pieces))
        except (ValueError, RecursionError):
            return False
        return True


class _Calls:
    """Servers leave `index` out, share one between calls, and repeat ids and names, so no one field tells the call."""

    def __init__(self) -> None:
        self.all: list[_Call] = []
        self._latest: dict[Any, _Call] = {}
        self._by_id: dict[tuple[Any, str], _Call] = {}

    def add(self, delta: dict[str, Any]) -> None:
        function = delta.get("function") or {}
        index, id, name, piece = delta.get("index"), delta.get("id"), function.get("name"), function.get("arguments")
        piece = piece if isinstance(piece, str) else "" if piece is None else json.dumps(piece)
        if not (id or name or piece or delta.get("extra_content")):
            return
        call = self._continued(index, id, name, piece) or self._begin(index)
        if call.pieces and (name or call.just_named) and piece.lstrip().startswith("{") and call.is_complete():
            if call.id and "".join(call.pieces) in ("{}", piece):
                call.pieces.clear()  # A placeholder came first, or the whole call has come again.
            else:
                call = self._begin(index, call.id, call.name)
        call.id = call.id or id
        if name and name != call.name:
            call.name += name
        if piece:
            call.pieces.append(piece)
        call.just_named = not piece and bool(name or call.just_named)
        call.extra = delta.get("extra_content") or call.extra
        self._latest[index] = self._latest[None] = call
        if id:
            self._by_id[index, id] = self._by_id[None, id] = call

    def _begin(self, index: Any, id: str | None = None, name: str = "") -> _Call:
        self.all.append(_Call(index, id, name))
        return self.all[-1]

    def _continued(self, index: Any, id: str | None, name: str | None, piece: str) -> _Call | None:
        known = self._by_id.get((index, id)) if id else None
        call = known or self._latest.get(index)
        if call is None:
            last = self._latest.get(None)
            return last if last and not (id or name or last.is_complete()) else None
        if name and call.name and name != call.name:
            is_rest_of_name = not call.pieces and (known or (not id and index is not None))
            return call if is_rest_of_name else None
        if id and call.id and not known:
            # A new id begins a new call, except where a server makes one up for each piece of the arguments.
            begins = not piece or piece.lstrip().startswith("{")
            return None if begins and (name or call.is_complete()) else call
        return call


class Chunks:
    def __init__(self) -> None:
        self._id = ""
        self._usage: Any = None
        self._finish: str | None = None
        self._text: list[str] = []
        self._thinking: list[Any] = []
        self._growing: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []
        self._detail_texts: dict[tuple[int, str], list[str]] = {}
        self._extra: Any = None
        self._calls = _Calls()

    def add(self, chunk: dict[str, Any]) -> str:
        chunk = chunk.get("chunk") or chunk  # The SDK's stream helper wraps each chunk, among events of its own.
        if chunk.get("error"):
            raise_if_error(chunk, "".join(self._text))
        self._id = self._id or chunk.get("id") or ""
        self._usage = chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            if not choice.get("index"):
                if choice.get("error"):
                    raise_if_error(choice, "".join(self._text))
                if choice.get("finish_reason") and self._finish in _ORDINARY_ENDS:
                    self._finish = choice["finish_reason"]
                return self._take(choice.get("delta", choice.get("message")) or {})
        return ""

    def _take(self, delta: dict[str, Any]) -> str:
        text = delta.get("content") or ""
        if not isinstance(text, str):
            self._thinking += [one for part in text if part.get("type") == "thinking" for one in part["thinking"]]
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        if text:
            self._text.append(text)
            if len(delta) == 1:
                return text
        for field in _GROWING:
            if isinstance(piece := delta.get(field), str):
                self._growing.setdefault(field, []).append(piece)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for call in delta.get("tool_calls") or ():
            self._calls.add(call)
        self._extra = delta.get("extra_content") or self._extra
        return text

    def _add_detail(self, detail: dict[str, Any]) -> None:
        """OpenRouter sends a block of reasoning in pieces, and signs the whole of it."""
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        last = self._details[-1] if self._details else {}
        if field and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            last.update({key: value for key, value in detail.items() if value})
        else:
            self._details.append(dict(detail))
        if field and detail.get(field):
            self._detail_texts.setdefault((len(self._details) - 1, field), []).append(detail[field])

    def whole(self) -> dict[str, Any]:
        text = "".join(self._text)
        if not self._finish:
            raise ModelError("The stream stopped before its end.", text=text)
        for (place, field), pieces in self._detail_texts.items():
            self._details[place][field] = "".join(pieces)
        thought = [{"type": "thinking", "thinking": self._thinking}, {"type": "text", "text": text}]
        message = {
            "content": thought if self._thinking else text or None,
            **{field: "".join(pieces) for field, pieces in self._growing.items()},
            "reasoning_details": self._details,
            "extra_content": self._extra,
            "tool_calls": [
                {"id": c.id, "function": {"name": c.name, "arguments": "".join(c.pieces)}, "extra_content": c.extra}
                for c in self._calls.all
            ],
        }
        return {"id": self._id, "usage": self._usage, "choices": [{"message": message, "finish_reason": self._finish}]}
