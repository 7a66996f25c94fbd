"""The same tools on the official SDK or on fastmcp."""

import sys

from pydantic import BaseModel

if sys.argv[1] == "fastmcp":
    from fastmcp import FastMCP
    from fastmcp.exceptions import ToolError
    from fastmcp.utilities.types import Image

    server, settings = FastMCP("peer", list_page_size=2), {"show_banner": False}
else:
    from mcp.server.mcpserver import Image, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server, settings = MCPServer("peer"), {}


class Point(BaseModel):
    x: int
    y: int


@server.tool(name="point.flip")
def flip(point: Point) -> Point:
    """Swap x and y."""
    return Point(x=point.y, y=point.x)


@server.tool()
def picture() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
def refuse() -> str:
    raise ToolError("Not today.")


server.run(**settings)
