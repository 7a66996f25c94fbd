"""An MCP server of protocol 2025-06-18 with no SDK, so that it can misbehave. It lists two tools a page."""

import json
import os
import sys

mode = sys.argv[1] if sys.argv[1:] else ""
OPEN = {"type": "object"}
tools = [{"name": name, "inputSchema": OPEN} for name in ("reply", "hang", "die", "relist", "state", "refuse")] + [
    {"name": "bad type", "inputSchema": {"type": "object", "properties": {"x": {"type": "text"}}}},
    {"name": "bad root", "inputSchema": {"type": "array"}},
    {"name": "bad shape", "inputSchema": "none"},
    {"name": "bad required", "inputSchema": {"type": "object", "required": True}},
    {"name": "bad ref", "inputSchema": {"type": "object", "properties": {"x": {"$ref": mode or "absent.json"}}}},
    None,
    {"name": "files.read", "description": "Read.", "inputSchema": {"properties": {"n": {"type": "integer"}}}},
    {"name": "no schema", "outputSchema": 5},
]
cancelled = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "die":
        os._exit(1)
    if name == "relist":
        tools[:] = [t for t in tools if t and t["name"] not in arguments["drop"]] + arguments["add"]
        send(method="notifications/tools/list_changed")
    if name == "state":
        arguments = {"pid": os.getpid(), "env": dict(os.environ), "cancelled": len(cancelled)}
    return arguments if name == "reply" else {"content": [], "structuredContent": arguments}


for line in sys.stdin:
    request = json.loads(line)
    method, params, id = request["method"], request.get("params") or {}, request.get("id")
    if method == "notifications/cancelled":
        cancelled.append(params)
    if id is None or mode == "mute" or params.get("name") == "hang":
        continue
    if method == "initialize":
        about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "bare", "version": "1"}}
        send(id=id, result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": "2" if mode == "endless" else str(start + 2)} if start + 2 < len(tools) else {}
        send(id=id, result={"tools": tools[start : start + 2], **more})
    elif method == "tools/call" and params["name"] != "refuse":
        send(id=id, result=call(params["name"], params["arguments"]))
    else:
        send(id=id, error={"code": -32601, "message": "Not today."})
