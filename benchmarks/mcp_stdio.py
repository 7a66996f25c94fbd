"""CPU time of an MCP server and of an MCP client over stdio, beside fastmcp and the official SDK's MCPServer.

python benchmarks/mcp_stdio.py [PYTHON_WITH_FASTMCP]       (needs psutil)
"""

import asyncio
import json
import os
import subprocess
import sys
import time

CALLS, TOOLS = 500, 1000
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def total(values: list[int]) -> int:
    """Add many numbers."""
    return sum(values)


def serve(kind):
    named = {"add": add, "total": total} | {f"add_{i}": add for i in range(TOOLS - 2)}
    if kind == "fcall":
        import fcall.mcp

        return fcall.mcp.serve(fcall.FunctionRegistry(fcall.Tool(fn, name=name) for name, fn in named.items()))
    if kind == "fastmcp":
        from fastmcp import FastMCP as Server
    else:
        from mcp.server.mcpserver import MCPServer as Server
    server = Server("bench")
    for name, fn in named.items():
        server.tool(name=name)(fn)
    return server.run(**{"show_banner": False} if kind == "fastmcp" else {})


def time_server(python, kind):
    import psutil

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([python, __file__, "serve", kind], text=True, **pipes) as server:

        def send(method, params, **id):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}), file=server.stdin)
            server.stdin.flush()
            assert not id or not json.loads(server.stdout.readline())["result"].get("isError")

        def used():
            return sum(psutil.Process(server.pid).cpu_times()[:2])

        def each(times, method, params):
            send(method, params, id=1)
            before = used()
            for id in range(times):
                send(method, params, id=id + 2)
            return (used() - before) / times * 1000

        send("initialize", HELLO, id=0)
        send("notifications/initialized", {})
        start = used() * 1000
        small = each(CALLS, "tools/call", {"name": "add", "arguments": {"a": 1, "b": 2}})
        large = each(30, "tools/call", {"name": "total", "arguments": {"values": list(range(10_000))}})
        listing = each(20, "tools/list", {})
    print(f"server {kind:8} start {start:6.0f}  call {small:5.2f}  10,000 numbers {large:5.1f}  list {listing:5.1f} ms")


async def time_client(kind, python):
    command = [python, __file__, "serve", "fcall"]
    if kind == "fcall":
        from fcall.mcp import MCPConnection

        connection = MCPConnection(command)
        call = connection.registry.acall
    else:
        from fastmcp import Client
        from fastmcp.client.transports import StdioTransport

        connection = Client(StdioTransport(command[0], command[1:], keep_alive=False))
        call = connection.call_tool
    async with connection:
        await call("add", {"a": 1, "b": 2})
        before = time.process_time()
        for _ in range(CALLS):
            await call("add", {"a": 1, "b": 2})
        print(f"client {kind:8} call {(time.process_time() - before) / CALLS * 1000:5.2f} ms")


if __name__ == "__main__":
    os.environ["FASTMCP_CHECK_FOR_UPDATES"] = "off"
    match sys.argv[1:]:
        case ["serve", kind]:
            serve(kind)
        case ["client", kind, python]:
            asyncio.run(time_client(kind, python))
        case peer:
            pythons = {"fcall": sys.executable, "sdk": sys.executable} | ({"fastmcp": peer[0]} if peer else {})
            for kind, python in pythons.items():
                time_server(python, kind)
            for kind in sorted(pythons.keys() - {"sdk"}):
                subprocess.run([pythons[kind], __file__, "client", kind, sys.executable], check=True)
