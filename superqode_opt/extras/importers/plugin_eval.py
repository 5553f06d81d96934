"""The folders of `claude plugin eval`. A case is a folder with `prompt.md`, `case.yaml` or both."""

import glob
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json, parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.core.fitting import MisfitError, locate
from superqode_opt.core.text import fold, printable, suggestion
from superqode_opt.extras.importers.reading import (
    BY_THE_JUDGE,
    CheckEntry,
    Entry,
    Reading,
    UnsupportedError,
    exactly,
    folded,
    from_javascript,
    listed,
    text_check,
    tool_check,
    weighted,
)
from superqode_opt.skill.document import split_frontmatter
from superqode_opt.tasks.formats import Origin, Source

_CASE_FILES = {"prompt.md", "case.yaml"}
_NO_CASES = ("mocks", "results", "node_modules")
_LABELS = ("schema_version", "description", "expected_outcome")
_ONE_SKILL = re.compile(r'(?:"skill"(?:\\s\*)?:(?:\\s\*| )?)?"(?:\(\?:\[[^]]+\]\+:\)\?)?(?:[\w-]+:)?([\w-]+)"')
"""A pattern that only one name can match, since it has both of its quotes."""
_FOCUSES = {
    "last_message": "",
    "trace": "",
    "files": "By the names of the files that were added: ",
    "mock_calls": "By the tool calls: ",
}
_CHOSEN_FILE = re.compile(r"\{\{file:\s*(?!/)([^{}]*)\{input\.(\w+)\}([^{}]*?)\s*\}\}")


def recognises(path: Path) -> bool:
    """A `case.yaml` may also be a task file of that name."""
    if path.name.lower() == "case.yaml" and path.is_file():
        text = read_plain(path)
        return "schema_version" in text or "prompt.md" in _children(path.parent)
    return path.is_dir() or (path.name.lower() == "prompt.md" and path.is_file())


def read(path: Path) -> Source:
    """`path` is a suite, the plugin that holds one under `evals`, one case, or a file of that case."""
    folder = (path if path.is_dir() else path.parent).resolve()
    folder = folder / "evals" if (folder / "evals").is_dir() and not _is_case(folder) else folder
    if not (cases := list(_cases(folder))):
        fix = "Give a task file, or a folder whose cases each hold a prompt.md or a case.yaml."
        raise InputError.at(path, None, f"is a folder with no case of `claude plugin eval` in it. {fix}")
    reading = Reading(path)
    suite = next((each for each in (folder, *folder.parents[:2]) if each.name == "evals"), folder)
    reading.parts |= {suite, *cases}
    stubs = _stubs_in(suite, reading)
    for case in cases:
        _Case(case, stubs, reading).add()
    return reading.source()


def _is_case(folder: Path) -> bool:
    return bool(_CASE_FILES & _children(folder).keys())


def _cases(folder: Path) -> Iterator[Path]:
    if _is_case(folder):
        yield folder
        return
    for name, child in _children(folder).items():
        if name not in _NO_CASES and (not child.is_symlink() or _is_case(child)):
            yield from _cases(child)


class _Case:
    def __init__(self, folder: Path, stubs: dict[str, dict[str, Any]], reading: Reading) -> None:
        """`stubs` are those of the whole suite."""
        self._folder = folder
        self._files = _children(folder)
        self._stubs = stubs | _stubs_in(folder, reading)
        self._reading = reading

    def add(self) -> None:
        files = self._files
        reading = self._reading
        text = read_plain(files["case.yaml"]) if "case.yaml" in files else ""
        origin = Origin(files.get("case.yaml") or files["prompt.md"], text)
        written = _mapping_in(text, origin.path)
        front, body = _read_markdown(files["prompt.md"]) if "prompt.md" in files else ({}, "")
        with reading.case(self._folder.name, {"id": self._folder.name}, origin):
            case = reading.entry(folded(written) | folded(front))
            case.accept(*_LABELS)
            execution = reading.entry(case.take("execution"))
            context = reading.entry(case.take("context"))
            if context.take("scaffold_script") or case.take("scaffold_script"):
                fix = "put what it makes in a folder under `context.add_dirs`"
                raise UnsupportedError(f"their `scaffold_script` is code, which is never run ({fix})")
            if not (prompt := body or execution.text("prompt")):
                raise MisfitError((), "has no prompt. Write it in prompt.md, or under `execution.prompt` in case.yaml.")
            history = context.text("history_file")
            task = {
                "id": reading.unique(case.text("name") or self._folder.name),
                "prompt": prompt,
                "tags": case.take("tags"),
                "files": self._added_folders(context),
                "history": _read_session(self._folder / history, reading) if history else [],
                "tools": list(self._stubs.values()),
                "checks": self._checks(case),
            }
            reading.add(task, Origin(self._folder))

    def _added_folders(self, context: Entry) -> dict[str, str]:
        case = self._folder.resolve()
        sources = [(case / printable(str(name))).resolve() for name in listed(context.take("add_dirs"))]
        if any(case not in source.parents or source.name == "graders" for source in sources):
            raise UnsupportedError("their `add_dirs` must be folders inside the case, apart from its graders")
        return {source.relative_to(case).as_posix(): str(source) for source in sources}

    def _checks(self, case: Entry) -> list[CheckEntry]:
        checks = []
        for index, written in enumerate(listed(case.take("graders"))):
            try:
                checks += self._grader(written)
            except MisfitError as misfit:
                raise misfit.under("graders", index) from None
        for name, path in _children(self._files.get("graders", self._folder / "graders")).items():
            if not name.endswith(".md"):
                self._reading.note("These files under `graders` are not used", path.name)
                continue
            written, body = _read_markdown(path)
            try:
                checks += self._grader(written, path.stem, body)
            except MisfitError as misfit:
                raise locate(misfit, written, path, read_plain(path)) from None
        names = Counter(check["id"] for check in checks)
        return [check if names[check["id"]] == 1 else check | {"id": ""} for check in checks]

    def _grader(self, written: object, name: str = "", body: str = "") -> list[CheckEntry]:
        """The body of a grader's file stands in for its criteria or its pattern. Raises MisfitError."""
        grader = self._reading.entry(written, "graders.")
        name = grader.text("name") or name
        kind = fold(_needed(grader, "type"))
        if grader.peek("arm") == "both":
            grader.accept("arm")
        builders: dict[str, Callable[[Entry], CheckEntry]] = {
            "regex": lambda grader: self._regex(grader, body),
            "tool_used": self._tool_used,
            "tool_order": self._tool_order,
            "file_exists": self._file_exists,
            "llm": lambda grader: self._llm(grader, body),
            "baseline": lambda grader: self._baseline(grader, body),
        }
        if kind not in builders:
            raise MisfitError(("type",), f'"{kind}" is no type of grader. {suggestion(kind, builders)}')
        with self._reading.check(f"{self._folder.name}/{name or kind}", grader):
            return [check | {"id": name} for check in weighted([builders[kind](grader)], grader)]
        return []

    def _regex(self, grader: Entry, body: str) -> CheckEntry:
        flags = grader.text("flags")
        match = fold(grader.text("match") or "contains")
        pattern = from_javascript(_needed(grader, "pattern", body), flags)
        target, file = _subject(grader, "target")
        if target not in ("last_message", "file"):
            raise UnsupportedError("a pattern here reads the last reply or a file, and nothing else")
        if count := re.fullmatch(r"count:_?(\d{1,4})", match):
            pattern = exactly(int(count[1]), pattern)
        elif match == "not_contains":  # Our own `not_regex` would read the earlier messages too.
            pattern = exactly(0, pattern)
        elif match != "contains":
            raise MisfitError(("match",), "must be contains, not_contains or count:N.")
        return text_check("regex", pattern, ignore_case="i" in flags, file=file)

    def _tool_used(self, grader: Entry) -> CheckEntry:
        tool = self._tool(_needed(grader, "tool"))
        written = grader.text("input_match")
        least = grader.text("min") or "1"
        most = grader.text("max")
        never = (least, most) == ("0", "0")
        # Each agent loads a skill in its own way, and `skill_used` knows them all.
        skill = _ONE_SKILL.fullmatch(written)
        if tool.lower() == "skill" and (skill or not written) and (never or (least, most) == ("1", "")):
            if skill:
                return {"skill_not_used" if never else "skill_used": skill[1]}
            return {"skill_used": not never}
        return tool_check(tool, least, most, from_javascript(written))

    def _tool_order(self, grader: Entry) -> CheckEntry:
        steps = []
        for key in ("before", "after"):
            written = grader.take(key)
            step = self._reading.entry(written if isinstance(written, dict) else {"tool": written}, f"graders.{key}.")
            if not (tool := step.text("tool")):
                raise MisfitError((), f"needs `{key}`: a tool's name, or a mapping with `tool`. Add it.")
            steps.append({"tool": self._tool(tool), "input_match": from_javascript(step.text("input_match")) or None})
        return {"tool_order": steps}

    def _tool(self, name: str) -> str:
        """A stub goes by its own name, without its server's."""
        short = name.rpartition("__")[2]
        return short if name.startswith("mcp__") and short in self._stubs else name

    def _file_exists(self, grader: Entry) -> CheckEntry:
        path = _needed(grader, "path")
        if grader.flag("exists") is False:
            self._reading.note(BY_THE_JUDGE, "file_exists with `exists: false`")
            return {"judge": f"No file that matches the glob {path} was added"}
        if "{" in path or "[" in path:
            raise UnsupportedError("a glob here has only * and ?")
        return {"file_created": path}

    def _llm(self, grader: Entry, body: str) -> CheckEntry:
        focus, file = _subject(grader, "focus")
        lead = f"By the file {file}: " if file else _FOCUSES[focus]
        return {"judge": lead + _needed(grader, "criteria", body)}

    def _baseline(self, grader: Entry, body: str) -> CheckEntry:
        session = _read_session(self._folder / _needed(grader, "baseline_file"), self._reading)
        replies = "\n".join(message["content"] for message in session if message["role"] == "assistant")
        criteria = _needed(grader, "criteria", body)
        statement = f"The work meets these criteria at least as well as the reference: {criteria}"
        return {"judge": statement, "context": f"The reference:\n{replies}"}


def _needed(grader: Entry, key: str, body: str = "") -> str:
    if not (text := grader.text(key) or body):
        raise MisfitError((), f"needs `{key}`, as text. Add it, in quotes if it starts with a bracket.")
    return text


def _subject(grader: Entry, key: str) -> tuple[str, str]:
    """What the grader looks at, and the path if that is a file."""
    written: Any = grader.take(key) or "last_message"
    if isinstance(written, str) and fold(written) in _FOCUSES:
        return fold(written), ""
    parts = folded(written)
    if parts.keys() != {"source", "path"} or parts["source"] != "file" or not isinstance(parts["path"], str):
        raise MisfitError((key,), f"must be {', '.join(_FOCUSES)} or {{source: file, path: PATH}}.")
    return "file", parts["path"]


def _stubs_in(folder: Path, reading: Reading) -> dict[str, dict[str, Any]]:
    """By name, from the folder's `mocks/SERVER/TOOL.md`."""
    stubs = {}
    for server in _children(folder / "mocks").values():
        files = _children(server)
        described = _descriptions(files["_tools.json"]) if "_tools.json" in files else {}
        for path in files.values():
            if path.suffix.lower() != ".md":
                continue
            written, body = _read_markdown(path)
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


def _children(folder: Path) -> dict[str, Path]:
    """By name in lower case, without the hidden ones."""
    try:
        found = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError.at(folder, None, f"cannot be read ({error.strerror}).") from None
    return {path.name.lower(): path for path in found if not path.name.startswith(".")}


def _mapping_in(text: str, path: Path) -> dict[str, Any]:
    data = parse_yaml(text, path) or {}
    if not isinstance(data, dict):
        raise InputError.at(path, None, "must hold `key: value` pairs.")
    return data


def _read_markdown(path: Path) -> tuple[dict[str, Any], str]:
    """The frontmatter and the body."""
    head, body = split_frontmatter(read_plain(path))
    if not head and re.match(r"\s*---[ \t]*\n", body):
        raise InputError.at(path, "line 1", "starts frontmatter that never ends. Close it with a line of ---.")
    return _mapping_in(re.sub(r"(?m)^---[ \t]*$", "", head), path), body.strip()


def _read_session(path: Path, reading: Reading) -> list[dict[str, str]]:
    """The text of each message."""
    messages = []
    for number, line in enumerate(read_plain(path).split("\n"), start=1):
        try:
            event = folded(json.loads(line or "{}"))
        except (ValueError, RecursionError):
            raise InputError.at(path, f"line {number}", "is not JSON. A session has one event on each line.") from None
        message = folded(event.get("message")) or event
        if message.get("role") not in ("user", "assistant") or event.get("is_sidechain"):
            continue
        texts = [part if isinstance(part, str) else folded(part).get("text") for part in listed(message.get("content"))]
        if None in texts:
            reading.note("Only the text of these sessions is used, without their tool calls", path.name)
        if text := "\n".join(text for text in texts if isinstance(text, str)).strip():
            messages.append({"role": message["role"], "content": text})
    return messages
