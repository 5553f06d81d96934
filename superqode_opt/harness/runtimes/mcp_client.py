"""The built-in agent's connection to MCP servers, through the official SDK, which only this module imports."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.types import CONNECTION_CLOSED, REQUEST_TIMEOUT

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.text import one_line
from superqode_opt.core.usage import Usage
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.tools import Offered
from superqode_opt.models.base import Tool
from superqode_opt.sandbox.process import is_posix

ANSWER_SECONDS = 120.0
_LONGEST_NAME = 64
_MOST_PAGES = 100
# The SDK gives a server a process group of its own, where one that is busy would outlive Ctrl-C or a kill.
_WATCH = "while kill -0 $PPID && kill -0 $$; do sleep 1; done; kill -s KILL -- -$$"
_GUARDED = ("/bin/sh", "-c", f'({_WATCH}) </dev/null >/dev/null 2>&1 & exec "$@"', "guard")

logging.getLogger("mcp").addHandler(logging.NullHandler())  # Or a server's stray line prints a traceback.


@contextmanager
def connected(servers: Sequence[McpServer], workspace: Path, seconds: float) -> Iterator[list[Offered]]:
    """Each server's tools, with the function that calls each. The servers end with the block."""
    stack = ExitStack()
    try:
        portal = stack.enter_context(start_blocking_portal())
        timeout = min(seconds, ANSWER_SECONDS)
        yield [tool for server in servers for tool in _start(server, workspace, timeout, portal, stack)]
    finally:
        stack.close()  # Not `with`: the SDK's task groups would wrap the block's own error in a group.


def _start(server: McpServer, cwd: Path, timeout: float, portal: BlockingPortal, stack: ExitStack) -> list[Offered]:
    program, *args = (*_GUARDED, *server.arguments()) if is_posix() else server.arguments()
    log = stack.enter_context(TemporaryFile("w+", encoding="utf-8", errors="replace"))  # noqa: SIM115
    transport = stdio_client(StdioServerParameters(command=program, args=args, env=server.environment(), cwd=cwd), log)
    try:
        # Older servers stop answering after a request that they do not know, so the handshake comes first.
        opening = Client(transport, read_timeout_seconds=timeout, mode="legacy", validate_tool_results=False)
        client = stack.enter_context(portal.wrap_async_context_manager(opening))
        listed = portal.call(_all_tools, client)
    except Exception as error:
        log.seek(0)
        raise server.start_failure(log.read().strip() or _cause(error), Usage()) from None
    return [
        (
            Tool(_name(server, tool.name), tool.description or "", json.dumps(tool.input_schema)),
            partial(_call, portal, client, server, tool.name),
        )
        for tool in listed
    ]


async def _all_tools(client: Client) -> list[Any]:
    tools, cursor = [], None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _name(server: McpServer, tool: str) -> str:
    """One that providers take."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server.name}__{tool}")
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 7]}_{digest(name)[:6]}"


def _call(portal: BlockingPortal, client: Client, server: McpServer, tool: str, arguments: dict[str, Any]) -> str:
    """A tool's complaint is an answer to the model. A server that died or hangs is an error of the rollout."""
    try:
        result = portal.call(client.call_tool, tool, arguments)
    except Exception as error:
        if isinstance(error, MCPError) and error.code not in (CONNECTION_CLOSED, REQUEST_TIMEOUT):
            return server.without_secrets(f"Error: {error.message}")
        raise RolloutError(f"The MCP server {server.name} failed: {server.without_secrets(_cause(error))}") from None
    parts = [
        getattr(getattr(block, "resource", block), "text", f"[{block.type}, not shown]") for block in result.content
    ]
    text = "\n".join(parts) if parts or result.structured_content is None else json.dumps(result.structured_content)
    return server.without_secrets(f"Error: {text}" if result.is_error else text)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(str(error), 300) or type(error).__name__
