"""`evals.json`, `test-prompts.json` and trigger sets. They have no one spec, so each field goes by several names."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import MisfitError, Steps, fit
from superqode_opt.core.text import one_line, same_skill
from superqode_opt.extras.importers.reading import (
    BY_THE_JUDGE,
    CheckEntry,
    Entry,
    Reading,
    UnsupportedError,
    folded,
    is_blank,
    keys_in,
    listed,
    snake_case,
    text_check,
    tool_check,
    truth,
    weighted,
)
from superqode_opt.tasks.formats import JSON_SUFFIXES, Origin, Source
from superqode_opt.tasks.schema import TaskEntry
from superqode_opt.tasks.text_checks import compile_pattern

_LISTS = ("evals", "cases", "test_cases", "tests", "queries", "prompts", "test_prompts", "scenarios")
_TRIGGER_WORDS = {
    **dict.fromkeys(("should_trigger", "trigger"), True),
    **dict.fromkeys(("should_not_trigger", "no_trigger", "not_trigger"), False),
}
_SIDES = {
    **dict.fromkeys(("positive", "positives", "positive_cases"), True),
    **dict.fromkeys(("negative", "negatives", "negative_cases", "anti_prompts"), False),
}
_GROUPS = ("triggers", "trigger_tests", "triggering")
_SKILL = ("skill_name", "skill")
_PROMPTS = ("prompt", "question", "query", "task", "input", "text")
_ASSERTIONS = ("assertions", "expectations", "expected_behavior", "expected_behaviors", "expected_behaviour", "rubric")
_DESCRIPTIONS = ("expected_output", "ground_truth", "expected_script")
_IDS = ("id", "eval_id", "name", "eval_name")
_OURS = ("split", "tags", "reference", "expect_contains", "metadata")
_OURS_IF_THEY_FIT = [key for key in TaskEntry.model_fields if key not in ("id", "prompt", "files", "checks", *_OURS)]
"""Other tools use names such as `tools` and `turns` for other things."""
_SIGNS = {*_ASSERTIONS, *_DESCRIPTIONS, "expected", "input_files", "should_trigger", "expected_skill"}
_AS_DESCRIBED = "The work achieves the expected outcome, as the task's author describes it"
_PHRASE_WORDS = 3
_PHRASE_BYTES = 24
_TYPES = {
    "contains": "contains contains_phrase contains_text includes",
    "regex": "regex contains_pattern matches matches_regex matches_pattern regex_match",
    "not_contains": "not_contains not_contains_phrase not_contains_text does_not_contain excludes",
    "not_regex": "not_regex not_contains_pattern not_matches",
    "equals": "equals exact_match",
    "file_exists": "file_exists",
    "file_created": "file_created",
    "file_contains": "file_contains",
    "tool_used": "tool_used tool_called",
    "not_tool_used": "tool_not_used tool_not_called",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_PROSE = ("text", "description", "assertion", "statement", "criteria", "check", "name")
_LABELS = (*_PROSE, "type", "id")
_PATTERNS = ("pattern", "regex")
_VALUES = (*_PATTERNS, "phrase", "value", "expected", "substring", "tool")
_PATHS = ("path", "file", "target")
_NEGATIONS = ("negate", "negated", "invert", "not")
_LEAST = ("min", "min_times", "min_calls", "min_count", "at_least")
_MOST = ("max", "max_times", "max_calls", "max_count", "at_most")
_EXACTLY = ("count", "times", "exactly")
_QUALIFIER = re.compile(
    r"(?:min|max|at|should|must|expect(?:ed)?|count|times|exact(?:ly)?|arg(?:ument)?s|params?|parameters|input|with"
    r"|flags|match|mode|operator|scope|target|path|file|section|present|absent|exists|negated?|invert|not|before|after"
    r"|values?|patterns?|regex|phrases?)(?:_.*)?"
)
"""Keys that change what an assertion means, where others such as `reason` only describe it."""


def recognises(source: Source) -> bool:
    """A task file is not taken for evals, so that a misspelt key stays an error."""
    top = folded(source.data)
    if "tasks" not in top and (top.keys() & {*_SKILL, *_GROUPS} or any(map(_is_case_list, top, top.values()))):
        return True
    keys = keys_in(top.get("tasks", [source.data] if top else source.data))
    if "should_trigger" in keys:
        return True
    if source.path.suffix.lower() not in JSON_SUFFIXES or not keys & _SIGNS:
        return False
    return source.path.name.lower() == "evals.json" or not keys & {"checks", "expect_contains"}


def read(source: Source) -> Source:
    reading = Reading(source.path)
    skill = ""
    shared: dict[str, Any] = {}
    lists = list[tuple[Steps, list[Any]]]()
    if isinstance(source.data, list):
        lists = [((), source.data)]
    elif not folded(source.data).keys() & _PROMPTS:
        top = reading.entry(source.data)
        top.accept("name", "description", "version", "metadata")
        skill = top.text(*_SKILL)
        shared = {"checks": top.take("checks")}
        if _fits("setup", top.peek("setup")):
            shared["setup"] = top.take("setup")
        lists = list(_case_lists(top, reading))
        if not lists:
            raise InputError.at(source.path, None, f"has no list of cases. Put it under one of: {', '.join(_LISTS)}.")
    importer = _Importer(reading, source.path, skill, shared)
    if not lists:
        importer.add(source.data, source.origin(), "")
    for steps, cases in lists:
        for index, case in enumerate(cases):
            importer.add(case, source.origin(*steps, index), str(steps[-1]) if steps else "")
    return reading.source()


def _is_case_list(key: str, value: object) -> bool:
    known = key in _LISTS or key in _TRIGGER_WORDS or key in _SIDES
    return isinstance(value, list) and (known or "should_trigger" in keys_in(value))


def _case_lists(top: Entry, reading: Reading) -> Iterator[tuple[Steps, list[Any]]]:
    for key in top:
        value = top.peek(key)
        if key in _GROUPS and isinstance(value, dict):
            for steps, cases in _case_lists(reading.entry(top.take(key), f"{key}."), reading):
                yield (key, *steps), cases
        elif _is_case_list(key, value) or (key == "tasks" and isinstance(value, list)):
            yield (key,), top.take(key)


class _Importer:
    def __init__(self, reading: Reading, path: Path, skill: str, shared: dict[str, Any]) -> None:
        """`shared` has our own top-level keys, which hold for every case."""
        self._shared = shared
        self._reading = reading
        self._folder = path.absolute().parent
        self._skill = skill
        self._skill_keys = ("expected_skill", "expect") if "trigger" in path.name.lower() else ("expected_skill",)
        self._list_of_id: dict[str, str] = {}

    def add(self, written: object, origin: Origin, list_name: str) -> None:
        if is_blank(written):
            return
        data = {"prompt": written} if isinstance(written, str) else written
        with self._reading.case(one_line(str(folded(data).get("id") or written)), written, origin):
            self._reading.add(self._task(self._reading.entry(data), list_name), origin)

    def _task(self, case: Entry, list_name: str) -> dict[str, Any]:
        if not (prompt := case.text(*_PROMPTS)):
            raise MisfitError((), f"has no prompt. Give it as text, under one of: {', '.join(_PROMPTS)}.")
        case.accept(*_IDS, "notes")
        task: dict[str, Any] = {"id": self._id(case.text(*_IDS), list_name), "prompt": prompt}
        task["files"] = self._files(case, prompt)
        task |= {key: case.take(key) for key in _OURS}
        task |= {key: case.take(key) for key in _OURS_IF_THEY_FIT if _fits(key, case.peek(key))}
        if "setup" in case.unused():
            task["files"] |= self._files_of_setup(case)
        steps = [*listed(self._shared.get("setup")), *listed(task.get("setup"))]
        task["setup"] = [{"command": step} if isinstance(step, str) else step for step in steps]
        own = listed(case.take("checks"))
        wanted, triggers = self._triggers(case, list_name)
        graded = wanted or bool(own or task["expect_contains"])
        work = self._work(case, graded=graded, in_scenario=list_name == "scenarios")
        checks = [*listed(self._shared.get("checks")), *triggers, *work, *own]
        if not checks and not task["expect_contains"] and list_name in _SIDES:
            checks = [{"skill_used": _SIDES[list_name]}]
        return task | {"checks": checks}

    def _id(self, name: str, list_name: str) -> str:
        """Each list may count from 1."""
        return name if not name or self._list_of_id.setdefault(name, list_name) == list_name else f"{list_name}-{name}"

    def _triggers(self, case: Entry, list_name: str) -> tuple[bool, list[CheckEntry]]:
        """Whether the case is there to test triggering, and its check on that."""
        key = next((key for key in self._skill_keys if key in case), "")
        named = self._expected_skill(case.peek(key)) if key else None
        wanted = _should_trigger(case, list_name)
        if named is not None and wanted in (None, named):
            case.accept(key)
        value = named if wanted is None else wanted
        return wanted is not None, [] if value is None else [{"skill_used": value}]

    def _expected_skill(self, written: object) -> bool | str | None:
        """None for a choice of several, which no check can ask."""
        name, *others = listed(written) or ["none"]
        if others or not isinstance(name, str):
            return None
        if name.lower() == "none":
            return False
        if (known := _TRIGGER_WORDS.get(snake_case(name), truth(name))) is not None:
            return known
        # Another skill need not be installed here. What can be asked is that this one stays out of its way.
        return same_skill(name, self._skill) if self._skill else name

    def _work(self, case: Entry, *, graded: bool, in_scenario: bool) -> list[CheckEntry]:
        """`graded` says that the case has other checks, so that a description of the outcome does not become one."""
        checks = []
        for key in _ASSERTIONS:
            written = case.take(key)
            for index, assertion in enumerate(listed(written)):
                try:
                    checks += _checks_of(assertion, self._reading, in_scenario=in_scenario)
                except MisfitError as misfit:
                    raise misfit.under(key, *([index] if isinstance(written, list) else [])) from None
        checks += self._expected(case)
        checks += [{"tool_used": tool} for tool in listed(case.take("expect_tools"))]
        checks += [{"tool_not_used": tool} for tool in listed(case.take("reject_tools"))]
        described = {key: value for key in _DESCRIPTIONS if (value := case.take(key))}
        if described and not checks and not graded:
            checks = [{"judge": _AS_DESCRIBED}]
        if not any("judge" in check for check in checks):
            for key in described:
                self._reading.note("These keys are not graded in a case that has only other kinds of check", key)
        context = "\n".join(f"{key.replace('_', ' ')}: {value}" for key, value in described.items())
        return [check | {"context": context} if context and "judge" in check else check for check in checks]

    def _expected(self, case: Entry) -> list[CheckEntry]:
        """Authors use this key both for words that the reply must hold and for prose. Only length tells them apart."""
        items = listed(case.peek("expected"))
        if not all(isinstance(item, str) and snake_case(item) not in _TRIGGER_WORDS for item in items):
            return []
        case.accept("expected")
        if items and all(len(item.split()) <= _PHRASE_WORDS and len(item.encode()) <= _PHRASE_BYTES for item in items):
            note = "These `expected` values are short, so the reply must hold them (use `assertions` for the judge)"
            for item in items:
                self._reading.note(note, item)
            return [{"contains": item} for item in items]
        return [{"judge": f"The work is as expected: {item}"} for item in items]

    def _files(self, case: Entry, prompt: str) -> dict[str, Any]:
        written = case.take("files", "input_files")
        if isinstance(written, dict):
            return written
        files = {}
        for item in listed(written):
            entry = self._reading.entry(item, "files.")
            name = item if isinstance(item, str) else entry.text("path", "file", "name")
            if not name or "content" in entry:
                raise MisfitError((), "has an input file that is not a path. Save it as a file, and list its path.")
            path = PurePosixPath(name.strip().replace("\\", "/"))
            files[_in_workspace(path, prompt)] = self._source(path)
        return files

    def _files_of_setup(self, case: Entry) -> dict[str, str]:
        """Another tool's `setup`. Without all that it prepares, the case would ask something else."""
        setup = self._reading.entry(case.take("setup"), "setup.")
        files = [folded(item) for item in listed(setup.take("files"))]
        if not files or setup.unused() or any(item.keys() != {"path", "source"} for item in files):
            setup.accept(*setup)
            raise UnsupportedError("their `setup` does more than copy files from a `source`")
        return {str(item["path"]): self._source(PurePosixPath(str(item["source"]))) for item in files}

    def _source(self, path: PurePosixPath) -> str:
        """Authors count from the evals, from the skill's folder, or from `files` beside the evals."""
        places = [self._folder / path, self._folder.parent / path, self._folder / "files" / path]
        likeliest = places[path.parts[:1] == (self._folder.name,)]
        return str(next(filter(os.path.exists, places), likeliest))


def _fits(key: str, value: object) -> bool:
    try:
        fit(TaskEntry, {"prompt": "", key: value})
    except MisfitError:
        return False
    return True


def _should_trigger(case: Entry, list_name: str) -> bool | None:
    if (wanted := case.flag("should_trigger", "expect_activation")) is not None:
        return wanted
    if (unwanted := case.flag("should_not_trigger")) is not None:
        return not unwanted
    for key in ("type", "expected"):
        word = snake_case(str(case.peek(key)))
        if word in _TRIGGER_WORDS or (key, word) == ("type", "edge_case"):
            case.accept(key)
            return _TRIGGER_WORDS.get(word)
    return _TRIGGER_WORDS.get(list_name)


def _in_workspace(path: PurePosixPath, prompt: str) -> str:
    """Where the prompt says that it is, or else without the folders that only say where evals keep it."""
    if path.is_absolute() or ".." in path.parts:
        return path.name
    inner = str(path).removeprefix("evals/")
    for place in (str(path), inner):
        folders = [str(each) for each in PurePosixPath(place).parents[:-1]]
        # A folder's bare name, such as `files`, may be just a word of the prompt.
        names = [place, *(each if "/" in each else f"{each}/" for each in folders)]
        if any(re.search(rf"(?<![\w-]){re.escape(name)}", prompt) for name in names):
            return place
    return inner.removeprefix("files/")


def _checks_of(assertion: object, reading: Reading, *, in_scenario: bool = False) -> list[CheckEntry]:
    """One assertion as a check. A typed one needs no model, and none ever runs a command.

    `in_scenario` is for skill-validator's files, whose checks on the output ignore case.
    """
    if isinstance(assertion, str):
        return [{"judge": assertion}]
    entry = reading.entry(assertion, "assertions.")
    entry.accept(*_LABELS)
    name = snake_case(entry.text("type"))
    with reading.check(name or "statement", entry):
        check = _typed(name, entry, reading, ignore_case=in_scenario and name.startswith("output_"))
        if check is None or any(map(_QUALIFIER.fullmatch, entry.unused())):
            check = _statement(name, entry, reading)
        return weighted([check], entry)
    return []


def _statement(name: str, entry: Entry, reading: Reading) -> CheckEntry:
    """The judge is given all that the assertion says."""
    parts = list(dict.fromkeys(entry.peek(key) for key in _PROSE if isinstance(entry.peek(key), str)))
    details = {key: value for key in entry if key not in (*_LABELS, "weight") and (value := entry.take(key))}
    if not parts and not details:
        raise MisfitError((), "says nothing to check. Write a statement, or a `type` with its value.")
    if name:
        reading.note(BY_THE_JUDGE, name)
    if details:
        parts.append(f"{name} {json.dumps(details, ensure_ascii=False)}".strip())
    return {"judge": " - ".join(parts)}


def _typed(name: str, entry: Entry, reading: Reading, *, ignore_case: bool) -> CheckEntry | None:
    """None where the type is unknown, lacks its value, or asks what no check can."""
    if name == "exit_success":  # It asks only that the agent ended with a reply.
        return {"regex": r"\S"}
    kind = _KINDS.get(name.removeprefix("output_").removeprefix("response_"))
    if kind is None:
        return None
    negate = kind.startswith("not_") != _is_negated(entry)
    kind = kind.removeprefix("not_")
    if kind in ("file_exists", "file_created"):
        return None if negate else _on_a_file(kind, entry)
    if kind == "tool_used":
        return _on_a_tool(entry, negate)
    return _on_text(kind, entry, reading, negate=negate, ignore_case=ignore_case)


def _on_a_file(kind: str, entry: Entry) -> CheckEntry | None:
    for key in ("exists", "expected", "value"):
        if truth(entry.peek(key)) is False:
            return None
        if truth(entry.peek(key)):
            entry.accept(key)
    keys = _PATHS if entry.peek(*_PATHS) else _VALUES
    if not _is_name(entry.peek(*keys)):
        return None
    return {kind: entry.take(*keys)}


def _on_a_tool(entry: Entry, negate: bool) -> CheckEntry | None:
    if not _is_name(entry.peek(*_VALUES)):
        return None
    exactly = entry.text(*_EXACTLY)
    least = (entry.text(*_LEAST) or exactly).removesuffix(".0")
    most = (entry.text(*_MOST) or exactly).removesuffix(".0")
    if negate and (least or most not in ("", "0")):
        return None
    if negate:
        most = "0"
    if not least:
        least = "0" if most == "0" else "1"
    return tool_check(entry.take(*_VALUES), least, most, entry.text("input_match"))


def _on_text(kind: str, entry: Entry, reading: Reading, *, negate: bool, ignore_case: bool) -> CheckEntry | None:
    # Beside another type, `target` and `path` may as well mean a part of the reply.
    file = entry.text(*_PATHS) if kind == "file_contains" else entry.text("file")
    if not isinstance(entry.peek(*_VALUES), str) or (kind == "file_contains" and not file):
        return None
    value = entry.take(*_VALUES)
    if kind == "file_contains":
        kind = "contains"
    if kind == "contains" and entry.peek("regex") == value:
        kind = "regex"
    elif kind == "contains" and entry.peek("pattern") == value and _may_be_a_pattern(value):
        # Authors write both phrases and regular expressions here. A reply fails only if it fails both.
        if negate:
            reading.note("These forbidden texts are taken literally (for a pattern, use `not_regex`)", value)
        else:
            kind = "regex"
            value = f"{value}|{re.escape(value)}"
    if (case_sensitive := entry.flag("case_sensitive")) is not None:
        ignore_case = not case_sensitive
    if entry.flag("ignore_case", "case_insensitive"):
        ignore_case = True
    if entry.peek("flags") == "i":
        entry.accept("flags")
        ignore_case = True
    return text_check(kind, value, ignore_case=ignore_case, negate=negate, file=file)


def _is_negated(entry: Entry) -> bool:
    if entry.peek("match") in ("contains", "not_contains"):
        return bool(entry.take("match") == "not_contains")
    return truth(entry.peek(*_NEGATIONS)) is not None and bool(entry.flag(*_NEGATIONS))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and "*" not in value


def _may_be_a_pattern(text: str) -> bool:
    try:
        compile_pattern(text)
    except ValueError:
        return False
    return any(symbol in text for symbol in "\\^$*+?[({|")
