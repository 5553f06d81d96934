"""One grader as a check."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import fold, suggestion
from superqode_opt.extras.importers.checks import CheckEntry, exactly, from_javascript, text_check, tool_check, weighted
from superqode_opt.extras.importers.plugin_eval.files import read_session
from superqode_opt.extras.importers.reading import BY_THE_JUDGE, Entry, Reading, UnsupportedError, folded

_ONE_SKILL = re.compile(r'(?:"skill"(?:\\s\*)?:(?:\\s\*| )?)?"(?:\(\?:\[[^]]+\]\+:\)\?)?(?:[\w-]+:)?([\w-]+)"')
"""A pattern that only one name can match, since it has both of its quotes."""
_FOCUSES = {
    "last_message": "",
    "trace": "",
    "files": "By the names of the files that were added: ",
    "mock_calls": "By the tool calls: ",
}


class Graders:
    """Those of the case in `folder`, which has these stub tools."""

    def __init__(self, reading: Reading, folder: Path, stubs: list[str]) -> None:
        self._reading = reading
        self._folder = folder
        self._stubs = stubs

    def checks_of(self, written: object, name: str = "", body: str = "") -> list[CheckEntry]:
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
        pattern = from_javascript(grader.text("pattern") or body or _needed(grader, "pattern"), flags)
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
        return {"judge": lead + (grader.text("criteria") or body or _needed(grader, "criteria"))}

    def _baseline(self, grader: Entry, body: str) -> CheckEntry:
        session = read_session(self._folder / _needed(grader, "baseline_file"), self._reading)
        replies = "\n".join(message["content"] for message in session if message["role"] == "assistant")
        criteria = grader.text("criteria") or body or _needed(grader, "criteria")
        statement = f"The work meets these criteria at least as well as the reference: {criteria}"
        return {"judge": statement, "context": f"The reference:\n{replies}"}


def _needed(grader: Entry, key: str) -> str:
    if not (text := grader.text(key)):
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
