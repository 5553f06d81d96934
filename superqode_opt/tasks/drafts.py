"""From a model's reply to tasks that are worth keeping."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from superqode_opt.core.documents import one_or_many, parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import fit
from superqode_opt.core.text import fold, one_line, safe_name
from superqode_opt.core.transcript import objects_with, text_of
from superqode_opt.skill.passages import terms, words
from superqode_opt.tasks.amending import as_yaml
from superqode_opt.tasks.flaws import FlawKind, duplicate_pairs, flaws_of
from superqode_opt.tasks.formats import section
from superqode_opt.tasks.loading import TaskBuilder
from superqode_opt.tasks.schema import TaskEntry, task_file_entry
from superqode_opt.tasks.task import Check, Task, workspace_path
from superqode_opt.tasks.tool_checks import TOOL_CHECKS

MOST_FILES = 5
MOST_FILE_CHARACTERS = 20_000
_FEWEST_QUOTED_WORDS = 3
_AGENT_FILES = ("agents.md", "claude.md", "claude.local.md", "skill.md", "opencode.json", "opencode.jsonc")
_RELATED = 0.5
"""The share of their words that two prompts have in common where they are versions of one case."""


TAG = "model-written"
REPLY_CHECKS = ("contains", "not_contains", "regex", "equals", "json_schema", "judge")
FILE_CHECKS = ("file_exists", "file_contains")
STUB_CHECKS = tuple(check.kind for check in TOOL_CHECKS)

_PROMPT_KEY = re.compile(r'(?<!\\)"prompt"\s*:\s*"')
_WEAKNESSES: dict[FlawKind, str] = {
    "no_check": "it has no check",
    "slow_check": "a check cannot grade",
    "contradiction": "no reply can pass it",
    "reference_fails": "its reference fails its checks",
    "empty_passes": "an empty reply passes it",
    "echo_passes": "its own prompt passes it",
}


@dataclass(frozen=True, slots=True)
class Dropped:
    kind: str
    """invalid, weak or duplicate."""
    prompt: str
    reason: str


@dataclass(frozen=True, slots=True)
class Draft:
    task: Task
    entry: dict[str, Any]
    """As it goes into the file, but for its split."""


class Drafts:
    """Takes in replies, and keeps up to `count` sound tasks that repeat neither each other nor an existing one."""

    def __init__(
        self, count: int, existing: Sequence[Task], file_checks: Sequence[Check], kinds: Collection[str]
    ) -> None:
        """`kinds` are the checks that a draft may have. With `skill_used` among them, drafts are trigger queries."""
        self.kept: list[Draft] = []
        self.dropped: list[Dropped] = []
        self._count = count
        self._existing = existing
        self._file_checks = file_checks
        self._kinds = kinds
        self._ids = {task.id for task in existing}

    @property
    def missing(self) -> int:
        return self._count - len(self.kept)

    def take(self, reply: str) -> None:
        items = objects_with("prompt", reply)
        unreadable = max(len(_PROMPT_KEY.findall(reply)) - len(items), not items)
        self.dropped += [Dropped("invalid", "", "it is not JSON of the form asked for, or was cut off")] * unreadable
        sound = [draft for item in items if (draft := self._sound(item))]
        known = [*self._existing, *(draft.task for draft in (*self.kept, *sound))]
        twins = {task.id: twin.id for task, twin in duplicate_pairs(known)} if sound else {}
        for draft in sound:
            if twin := twins.get(draft.task.id):
                self.dropped.append(Dropped("duplicate", draft.task.prompt, f"it repeats {twin}"))
            elif self.missing:
                self.kept.append(draft)

    def entries(self, heldout_fraction: float | None) -> list[dict[str, Any]]:
        """Queries that should and should not trigger are each split evenly. With no fraction, none names a split."""
        seen: Counter[object] = Counter()
        entries = []
        for draft in self.kept:
            side = draft.entry["checks"][0].get("skill_used") if draft.entry["checks"] else None
            split = {}
            seen[side] += 1
            if heldout_fraction is not None:
                held_out = round(seen[side] * heldout_fraction) > round((seen[side] - 1) * heldout_fraction)
                split = {"split": "held-out" if held_out else "held-in"}
            entries.append({"id": draft.task.id, **split, **draft.entry, "tags": [TAG]})
        return entries

    def _sound(self, item: dict[str, Any]) -> Draft | None:
        prompt = text_of(item.get("prompt"))
        try:
            draft = self._draft(item)
        except (InputError, ValueError, RecursionError) as error:
            self.dropped.append(Dropped("invalid", prompt, one_line(str(error), 200)))
            return None
        for flaw in flaws_of(draft.task):
            reason = _WEAKNESSES.get(flaw.kind, flaw.kind) + (f" ({flaw.detail})" if flaw.detail else "")
            self.dropped.append(Dropped("weak", prompt, reason))
            return None
        return draft

    def _draft(self, item: dict[str, Any]) -> Draft:
        entry = _trigger(item) if "skill_used" in self._kinds else _task(item)
        json.dumps(entry, ensure_ascii=False).encode()  # JSON can spell half a surrogate pair, which no file can hold.
        # Read back as the file will be, so that what is checked here is what will run.
        data = section(parse_yaml(as_yaml([entry]), Path("the draft")), "tasks")[0]
        self._require_allowed(fit(TaskEntry, data))
        (task,) = TaskBuilder(Path(), task_file_entry([])).build_all([data])
        named = (tool for check in task.checks if isinstance(check, TOOL_CHECKS) for tool in check.tools_named)
        if unknown := set(named) - {stub.name for stub in task.tools}:
            raise ValueError(f"it checks the tool {min(unknown)}, which is not among its tools")
        name = self._new_id(str(item.get("id") or " ".join(task.prompt.split()[:5])))
        return Draft(replace(task, id=name, checks=(*task.checks, *self._file_checks)), entry)

    def _require_allowed(self, written: TaskEntry) -> None:
        if not written.prompt.strip():
            raise ValueError("its prompt is empty")
        if written.tools and "tool_used" not in self._kinds:
            raise ValueError("it has tools, which this harness cannot offer")
        for check in (*written.checks, *(check for turn in written.turns for check in turn.expect)):
            values = {fold(key): value for key, value in check.items()}
            if "command" in values:
                raise ValueError("it has a command check, which would run a model's code")
            if isinstance(values.get("json_schema"), str):
                raise ValueError("it names files, which a draft cannot supply")
            if not values.keys() & set(self._kinds):
                raise ValueError(f"it has a check that is not one of {', '.join(self._kinds)}")

    def _new_id(self, wish: str) -> str:
        name = stem = safe_name(wish.lower()[:40])
        number = 1
        while name in self._ids:
            number += 1
            name = f"{stem}-{number}"
        self._ids.add(name)
        return name


def _task(item: dict[str, Any]) -> dict[str, Any]:
    if item.get("files"):
        raise ValueError("it names files, which a draft cannot supply")
    checks = item.get("checks") or []
    if not isinstance(checks, list):
        raise ValueError("its checks are not a list")
    contains = [{"contains": text} for text in one_or_many(item.get("expect_contains") or [])]
    entry = {key: item[key] for key in ("history", "prompt", "tools", "turns") if key == "prompt" or item.get(key)}
    entry["checks"] = [check for check in (*contains, *checks) if check]
    reference = item.get("reference")
    if isinstance(reference, dict | list):
        reference = json.dumps(reference, ensure_ascii=False)
    return entry | ({"reference": reference} if reference else {})


def _trigger(item: dict[str, Any]) -> dict[str, Any]:
    wanted = str(item.get("should_trigger")).lower()
    if wanted not in ("true", "false"):
        raise ValueError("should_trigger is neither true nor false")
    return {"prompt": item["prompt"], "checks": [{"skill_used": wanted == "true"}]}


@dataclass(frozen=True, slots=True)
class Ground:
    """A text that a check may rest on, or the part of it that one quotes."""

    place: str
    text: str


@dataclass(frozen=True, slots=True)
class HardDraft(Draft):
    grounds: tuple[Ground, ...]
    """One for each of its own checks."""
    files: dict[str, str]
    """The text of each input file."""
    varies: str
    """The id of the earlier task of which it is a version, if any."""

    def is_related_to(self, other: Task) -> bool:
        ours = terms(self.task.prompt)
        theirs = terms(other.prompt)
        return self.varies == other.id or len(ours & theirs) >= _RELATED * len(ours | theirs)


class HardDrafts(Drafts):
    """Drafts that are meant to fail a skill. To be fair, each of their checks must quote what asks for it."""

    def __init__(
        self,
        count: int,
        existing: Sequence[Task],
        file_checks: Sequence[Check],
        kinds: Collection[str],
        grounds: Sequence[Ground],
        folder: Path,
    ) -> None:
        """The drafts' input files go under `folder`."""
        super().__init__(count, existing, file_checks, kinds)
        self._grounds = [(ground, _spaced(ground.text)) for ground in grounds]
        self._folder = folder

    def take_at_most(self, count: int, reply: str) -> list[HardDraft]:
        """Gives the sound drafts of this reply."""
        before = len(self.kept)
        self._count = before + count
        self.take(reply)
        return [draft for draft in self.kept[before:] if isinstance(draft, HardDraft)]

    def _draft(self, item: dict[str, Any]) -> HardDraft:
        files = _files_of(item.pop("files", None) or {})
        quotes = [text_of(check.pop("ground", None)) for check in _checks_of(item)]
        draft = super()._draft(item)
        if not draft.task.reference:
            raise ValueError("it has no reference")
        if len(quotes) != len(draft.task.checks) - len(self._file_checks):
            raise ValueError("each check must be one item of `checks`, with one value and its ground")
        grounds = tuple(map(self._ground_of, quotes))
        try:
            sources = write_inputs(files, self._folder / draft.task.id)
        except OSError as error:
            raise ValueError(f"its files cannot be written ({error.strerror})") from None
        return HardDraft(replace(draft.task, files=sources), draft.entry, grounds, files, text_of(item.get("varies")))

    def _ground_of(self, quote: str) -> Ground:
        """The quote must be there word for word. Only markup, punctuation and letter case may differ."""
        if not words(quote):
            raise ValueError("a check names no ground")
        wanted = _spaced(quote)
        for ground, said in self._grounds:
            if wanted == said or (wanted in said and len(words(quote)) >= _FEWEST_QUOTED_WORDS):
                return Ground(ground.place, one_line(quote, 500))
        raise ValueError(f'the ground "{one_line(quote, 80)}" is no quote from one passage')


def write_inputs(files: dict[str, str], folder: Path) -> dict[str, Path]:
    """Gives the place of each."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return {name: folder / name for name in files}


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def _checks_of(item: dict[str, Any]) -> list[dict[str, Any]]:
    """In the order of a task's checks, where those of its turns come first."""
    lists = [turn.get("expect") for turn in _mappings(item.get("turns"))]
    return [check for each in (*lists, item.get("checks")) for check in _mappings(each)]


def _mappings(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list):
        return []
    return [item for item in value if item and isinstance(item, dict)]


def _files_of(written: object) -> dict[str, str]:
    if not isinstance(written, dict) or not all(isinstance(text, str) for text in written.values()):
        raise ValueError("its files are not a mapping from each path to its text")
    files = {workspace_path(text_of(name)): text_of(text) for name, text in written.items()}
    if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_FILE_CHARACTERS:
        raise ValueError(f"it has over {MOST_FILES} files, or over {MOST_FILE_CHARACTERS:,} characters in them")
    for path in map(PurePosixPath, files):
        # An agent would take such a file for its settings, which can run commands, or for its instructions.
        if not path.parts or path.name.lower() in _AGENT_FILES or any(part.startswith(".") for part in path.parts):
            raise ValueError(f"its file {one_line(str(path), 60)} is hidden, or would instruct the agent")
    return files
