"""The mocked MCP tools of a suite or a case, as stub tools."""

import glob
import re
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.core.text import printable
from superqode_opt.extras.importers.plugin_eval.files import children, read_markdown
from superqode_opt.extras.importers.reading import Reading, folded, listed

_CHOSEN_FILE = re.compile(r"\{\{file:\s*(?!/)([^{}]*)\{input\.(\w+)\}([^{}]*?)\s*\}\}")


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
            stubs[path.stem] = {"name": path.stem, **_results(body, server), **described.get(path.stem, {})}
    return stubs


def _descriptions(path: Path) -> dict[str, dict[str, Any]]:
    """From a saved `tools/list` response."""
    data = parse_json(read_plain(path), path, typed=True)
    tools = map(folded, listed(folded(folded(data).get("result", data)).get("tools", data)))
    return {
        str(tool.get("name")): {"description": tool.get("description") or "", "parameters": tool.get("input_schema")}
        for tool in tools
    }


def _results(body: str, server: Path) -> dict[str, Any]:
    """Where the call's input names the file, each file that it could name gives a case of the stub."""
    chosen = _CHOSEN_FILE.search(body)
    if chosen is None:
        return {"result": _with_files(body, server)}
    before, key, after = chosen.groups()
    cases = []
    for path in sorted(server.glob(f"{glob.escape(before)}*{glob.escape(after)}")):
        if path.is_file():
            value = path.relative_to(server).as_posix().removeprefix(before).removesuffix(after)
            filled = body.replace(f"{{{{input.{key}}}}}", value).replace(f"{{input.{key}}}", value)
            cases.append({"input": {key: value}, "result": _with_files(filled, server)})
    return {"result": f"There is nothing for that {key}.", "cases": cases}


def _with_files(body: str, server: Path) -> str:
    if re.search(r"\{\{file:[^{}]*\{", body):
        raise InputError.at(server, None, "has a mock whose file is named by several inputs. Name it by one.")
    return re.sub(r"\{\{file:([^{}]+)\}\}", lambda match: _fixture(server, match[1].strip()), body)


def _fixture(server: Path, name: str) -> str:
    """A suite may be a stranger's, and what a mock gives goes to the model."""
    if not (server / name).resolve().is_relative_to(server.parents[1].resolve()):
        raise InputError.at(
            server, None, f"has a mock that reads {printable(name)}, outside its suite. Move the file in."
        )
    return read_plain(server / name)
