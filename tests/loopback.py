"""A scripted HTTP server on loopback, for the real SDKs to talk to.

with Loopback(chat("Hello")) as server:
    OpenAIChat("m", base_url=server.url).invoke_with_tools(...)
    server.requests[0].body
"""

import json
import select
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PATIENCE = 30
BREAK_OFF = object()
"""As a stream's event: drop the connection."""
UNTIL_CLOSED = object()
"""As a stream's event: send no more, and set `server.closed` when the client hangs up."""


@dataclass
class Received:
    method: str
    path: str
    headers: dict[str, str]
    """By names in lower case."""
    body: Any


@dataclass
class Reply:
    """A whole reply: JSON, or bytes as they are."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Events:
    """A streamed reply. An event is a dict, ready text, a `threading.Event` to wait for, or one of the marks above."""

    events: Any


def chat(text=None, *calls, finish=None, **fields):
    """A chat completion, with a call for each pair of name and arguments."""
    message = {"role": "assistant", "content": text, **fields}
    if calls:
        message["tool_calls"] = [
            {"id": f"call_{i}", "type": "function", "function": {"name": name, "arguments": _text(arguments)}}
            for i, (name, arguments) in enumerate(calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def chunk(finish=None, **delta):
    """One chunk of a streamed chat completion."""
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


class Loopback(ThreadingHTTPServer):
    """Plays `replies` in order, and then `otherwise`.

    A reply is a `Reply`, `Events`, plain JSON, or a function from the `Received` request to one of those.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, *replies, otherwise=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = deque(replies)
        self.otherwise = otherwise or Reply({"error": {"message": "the script has no more replies"}}, 400)
        self.requests = []
        self.connections = []
        self.closed = threading.Event()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = self.root + "/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def play(self, *replies):
        """Start a new script."""
        self.replies, self.requests = deque(replies), []
        self.closed.clear()

    @property
    def bodies(self):
        return [request.body for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.command, self.path, headers, json.loads(sent) if sent else None)
        self.server.requests.append(request)
        reply = self.server.replies.popleft() if self.server.replies else self.server.otherwise
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Events):
            self._stream(reply.events)
        else:
            self._send(reply if isinstance(reply, Reply) else Reply(reply))

    do_GET = do_POST

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, reply):
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"content-type": "application/json", "content-length": len(body), "retry-after-ms": 1}
        self._begin(reply.status, headers | reply.headers)
        self.wfile.write(body)

    def _stream(self, events):
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in events:
            if isinstance(event, threading.Event):
                assert event.wait(PATIENCE)
            elif event is BREAK_OFF or event is UNTIL_CLOSED:
                if event is UNTIL_CLOSED and select.select([self.connection], [], [], PATIENCE)[0]:
                    self.server.closed.set()
                self.close_connection = True
                return
            else:
                if isinstance(event, dict):
                    event = f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event)}\n\n"
                self.wfile.write(b"%x\r\n%b\r\n" % (len(event.encode()), event.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
