"""A scripted chat server. The model's name is `TOOLS-TURNS-CALLS`; its answer counts the right results."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from workload import CALLS


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        tools, turns, calls = map(int, request["model"].split("-"))
        assert len(request["tools"]) == tools
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        arguments, right = CALLS["simple"]
        if len(results) < (turns - 1) * calls:
            function = {"name": "simple", "arguments": arguments}
            asked = [{"id": f"call_{len(results) + n}", "type": "function", "function": function} for n in range(calls)]
            choice = {"message": {"role": "assistant", "content": None, "tool_calls": asked}}
        else:
            choice = {"message": {"role": "assistant", "content": str(results.count(right))}}
        choice |= {"index": 0, "finish_reason": "stop" if choice["message"]["content"] else "tool_calls"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        reply = {"id": f"reply-{len(results)}", "object": "chat.completion", "created": 1, "model": request["model"]}
        body = json.dumps(reply | {"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def start() -> ThreadingHTTPServer:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
