"""The Model Context Protocol, both ways: serve a registry, or let a server's tools join one."""

from fcall.extras import needs

with needs("mcp"):
    from fcall.mcp.connection import MCPConnection, MCPConnectionError
    from fcall.mcp.handlers import make_server
    from fcall.mcp.serving import serve

__all__ = ["MCPConnection", "MCPConnectionError", "make_server", "serve"]
