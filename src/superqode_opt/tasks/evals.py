"""`evals.json` and trigger sets, as other tools shape them, turned into what a task file would say."""

import os
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from superqode_opt.core.models import MisfitError, Steps
from superqode_opt.core.scalars import fold
from superqode_opt.core.text import listing
from superqode_opt.tasks.assertions import check_of, first, folded, listed
from superqode_opt.tasks.source import Source
from superqode_opt.tasks.workspace_checks import same_skill

_LISTS = ("evals", "cases", "test_cases", "tests", "queries")
_PROMPTS = ("prompt", "question", "query", "task", "input")
_ASSERTIONS = ("assertions", "expectations", "expected_behavior", "expected_behaviors", "expected_behaviour")
_DESCRIPTIONS = ("expected_output", "ground_truth", "expected_script")
_FILES = ("files", "input_files")
_IDS = ("id", "eval_id", "name", "eval_name")
_OURS = ("split", "tags", "reference", "expect_contains")
_SIGNS = {*_ASSERTIONS, *_DESCRIPTIONS, "input_files", "should_trigger", "expected_skill"}
_KNOWN = {*_SIGNS, *_PROMPTS, *_FILES, *_IDS, *_OURS, "checks", "metadata"}
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_AS_DESCRIBED = "The work achieves the expected outcome, as the task's author describes it"


def imported(source: Source) -> Source:
    """A file of our own comes back as it is."""
    if (found := _cases(source)) is None:
        return source
    place, cases = found
    top = folded(source.data) if place else {}
    importer = _Importer(source.path.absolute().parent, first(top, "skill_name", "skill"))
    tasks: list[object] = []
    for index, case in enumerate(cases):
        try:
            tasks.append(importer.task(case) if case and isinstance(case, dict) else case)
        except MisfitError as misfit:
            raise replace(source, data=cases, list_at=place).error(misfit.under("tasks", index)) from None
    notes = {"These keys of the evals are not used": importer.unused, "The judge grades these types": importer.untyped}
    warnings = (f"{note}: {listing(sorted(names))}." for note, names in notes.items() if names)
    return replace(source, data=tasks, list_at=place, warnings=(*source.warnings, *warnings))


def _cases(source: Source) -> tuple[Steps, list[Any]] | None:
    """Where the cases are, and the cases. A task file is not taken for evals, so a misspelt key stays an error."""
    top, is_json = folded(source.data), source.path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if "tasks" not in top and (key := next((key for key in _LISTS if isinstance(top.get(key), list)), None)):
        return (key,), top[key]
    cases = top.get("tasks", [source.data] if top else source.data)
    if not isinstance(cases, list):
        return None
    keys = set(map(fold, {key for case in cases if isinstance(case, dict) for key in case}))
    foreign = is_json and keys & _SIGNS and not keys & {"checks", "expect_contains"}
    return (("tasks",) if "tasks" in top else (), cases) if foreign or "should_trigger" in keys else None


class _Importer:
    def __init__(self, folder: Path, skill: object) -> None:
        self._folder, self._skill = folder, skill if isinstance(skill, str) else None
        self.unused: set[str] = set()
        self.untyped: set[str] = set()

    def task(self, written: dict[str, Any]) -> dict[str, Any]:
        case = folded(written)
        self.unused |= {key for key in case if key not in _KNOWN and not key.startswith("_")}
        if not isinstance(prompt := first(case, *_PROMPTS), str):
            raise MisfitError((), f"has no prompt. Give it as text, under one of: {', '.join(_PROMPTS)}.")
        task = {"id": first(case, *_IDS), "prompt": prompt, "files": self._files(case, prompt)}
        task |= {key: case.get(key) for key in _OURS}
        task["checks"] = [*self._triggers(case), *self._work(case), *listed(case.get("checks"))]
        return {key: value for key, value in task.items() if value}

    def _triggers(self, case: dict[str, Any]) -> list[dict[str, Any]]:
        if "should_trigger" in case:
            if (wanted := _TRUTH.get(str(case["should_trigger"]).strip().lower())) is None:
                raise MisfitError(("should_trigger",), "must be true or false.")
            return [{"skill_used": wanted}]
        if not isinstance(name := first(case, "expected_skill"), str):
            return []
        # Another skill need not be installed here. What can be asked is that this one stays out of its way.
        return [{"skill_used": same_skill(name, self._skill) if self._skill else name}]

    def _work(self, case: dict[str, Any]) -> list[dict[str, Any]]:
        checks = []
        for key in _ASSERTIONS:
            for index, assertion in enumerate(listed(case.get(key))):
                try:
                    checks += [check_of(assertion, self.untyped)] if assertion else []
                except ValueError as error:
                    raise MisfitError((key, index) if isinstance(case[key], list) else (key,), str(error)) from None
        context = "\n".join(f"{key.replace('_', ' ')}: {case[key]}" for key in _DESCRIPTIONS if first(case, key))
        if context and not checks and not first(case, "should_trigger", "checks", "expect_contains"):
            checks = [{"judge": _AS_DESCRIBED}]
        return [check | {"context": context} if context and "judge" in check else check for check in checks]

    def _files(self, case: dict[str, Any], prompt: str) -> dict[str, Any]:
        written = first(case, *_FILES)
        if isinstance(written, dict):
            return written
        files = {}
        for item in filter(None, listed(written)):
            name = item if isinstance(item, str) else first(folded(item), "path", "file", "name")
            if not isinstance(name, str) or "content" in folded(item):
                raise MisfitError((), "has an input file that is not a path. Save it as a file, and list its path.")
            path = PurePosixPath(name.strip().replace("\\", "/"))
            files[_in_workspace(path, prompt)] = self._source(path)
        return files

    def _source(self, path: PurePosixPath) -> str:
        """Authors count from the evals, from the skill's folder, or from `files` beside the evals."""
        places = [self._folder / path, self._folder.parent / path, self._folder / "files" / path]
        likeliest = places[path.parts[:1] == (self._folder.name,)]
        return str(next(filter(os.path.exists, places), likeliest))


def _in_workspace(path: PurePosixPath, prompt: str) -> str:
    """Where the prompt says that it is, or else without the folders that only say where evals keep it."""
    if path.is_absolute() or ".." in path.parts:
        return path.name
    return str(path) if str(path) in prompt else str(path).removeprefix("evals/").removeprefix("files/")
