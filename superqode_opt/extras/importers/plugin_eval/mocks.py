"""The mocked MCP tools of a suite or a case, as stub tools."""

import re
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json
from superqode_opt.core.files import read_plain
from superqode_opt.extras.importers.plugin_eval.files import children, read_markdown
from superqode_opt.extras.importers.reading import Reading, folded, listed


def stubs_in(folder: Path, reading: Reading) -> dict[str, dict[str, Any]]:
    """By name, from the folder's `mocks/SERVER/TOOL.md`."""
    stubs = {}
    for server in children(folder / "mocks").values():
        files = children(server)
        described = _descriptions(files["_tools.json"]) if "_tools.json" in files else {}
        for path in (path for name, path in files.items() if name.endswith(".md")):
            written, body = read_markdown(path)
            mock = reading.entry(written, "mocks.")
            name = f"{server.name}/{path.stem}"
            if mock.text("type") == "agent":
                mock.accept(*mock)
                reading.note("These mocks are left out, because a model plays them", name)
                continue
            if "{{input." in body:
                reading.note("These mocks always give the same result, with {{input}} not filled in", name)
            stubs[path.stem] = {"name": path.stem, "result": _with_files(body, server), **described.get(path.stem, {})}
    return stubs


def _descriptions(path: Path) -> dict[str, dict[str, Any]]:
    """From a saved `tools/list` response."""
    data = parse_json(read_plain(path), path, typed=True)
    tools = map(folded, listed(folded(folded(data).get("result", data)).get("tools", data)))
    return {
        str(tool.get("name")): {"description": tool.get("description") or "", "parameters": tool.get("inputschema")}
        for tool in tools
    }


def _with_files(body: str, server: Path) -> str:
    return re.sub(r"\{\{file:([^{}]+)\}\}", lambda match: read_plain(server / match[1].strip()), body)
