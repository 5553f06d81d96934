"""The program that an agent CLI starts for each MCP server: `python -I tool_server.py FOLDER`.

It serves a task's stub tools itself, or relays to a server of the spec, as FOLDER/server.json says. So no agent's
config holds a server's keys or fills in its arguments, and FOLDER/listed shows that the agent got the tools.
It imports only the standard library, since it starts for every reply of every rollout.
"""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_NO_SUCH_METHOD = -32601


def serve(stubs: list[dict[str, Any]], folder: Path) -> None:
    for line in sys.stdin.buffer:
        request = json.loads(line) if line.strip() else {}
        if "id" not in request or "method" not in request:
            continue
        if request["method"] == "tools/list":
            (folder / "listed").touch()
        result = _result(request["method"], request.get("params") or {}, stubs)
        answer = {"error": {"code": _NO_SUCH_METHOD, "message": "Not found"}} if result is None else {"result": result}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


def _result(method: str, given: dict[str, Any], stubs: list[dict[str, Any]]) -> dict[str, Any] | None:
    if method == "initialize":
        about = {"name": "superqode-opt", "version": "1"}
        return {"protocolVersion": given["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [stub["tool"] for stub in stubs]}
    if method == "tools/call":
        results = (
            _answer(stub, given.get("arguments") or {}) for stub in stubs if stub["tool"]["name"] == given.get("name")
        )
        return next(({"content": [{"type": "text", "text": text}]} for text in results), None)
    return {} if method == "ping" else None


def _answer(stub: dict[str, Any], arguments: dict[str, Any]) -> str:
    for case in stub.get("cases", ()):
        if all(str(arguments.get(key)) == value for key, value in case["input"].items()):
            return str(case["result"])
    return str(stub["result"])


def relay(server: dict[str, Any], folder: Path) -> None:
    with (folder / "log").open("wb") as log:
        try:
            process = subprocess.Popen(
                server["command"], cwd=server["cwd"], env=server["env"], stdout=subprocess.PIPE, stderr=log
            )
        except OSError as error:
            log.write(str(error).encode(errors="replace"))
            return
        for line in process.stdout or ():
            if _lists_tools(line):
                (folder / "listed").touch()
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _lists_tools(line: bytes) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        return isinstance(json.loads(line)["result"]["tools"], list)
    return False


if __name__ == "__main__":
    home = Path(sys.argv[1])
    settings = json.loads((home / "server.json").read_bytes())
    if "stubs" in settings:
        serve(settings["stubs"], home)
    else:
        relay(settings, home)
        (home / "ended").touch()
