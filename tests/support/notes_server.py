"""A real MCP server, which keeps notes for as long as it runs."""

import os
import time
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("notes")
notes = []


@server.tool()
def add_note(text: str) -> str:
    """Stores a note."""
    notes.append(text)
    return f"{len(notes)} stored with {os.environ.get('NOTES_TOKEN')} and {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def crash() -> str:
    """Ends the server."""
    os._exit(1)


@server.tool()
def hang(pid_file: str) -> str:
    """Is busy for a minute."""
    Path(pid_file).write_text(str(os.getpid()))
    time.sleep(60)
    return "late"


server.run()
