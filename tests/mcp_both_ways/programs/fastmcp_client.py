"""Use `fcall serve` from fastmcp: the arguments are a URL, then a command."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.transports import StdioTransport


async def agree(message, response_type, params, context):
    return {"approve": True}


async def main():
    for server in (sys.argv[1], StdioTransport(sys.argv[2], sys.argv[3:], keep_alive=False)):
        async with Client(server, elicitation_handler=agree) as client:
            assert "refund" in [tool.name for tool in await client.list_tools()]
            assert (await client.call_tool("math.add", {"a": 1, "b": 2})).data == {"sum": 3}
            assert (await client.call_tool("refund", {"order": 900})).content[0].text == "1"
            assert (await client.call_tool("picture")).content[1].type == "image"
            assert (await client.call_tool("leak", raise_on_error=False)).is_error
            print("used")


asyncio.run(main())
