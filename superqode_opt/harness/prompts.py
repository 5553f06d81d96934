"""What a model with no tools is sent: instructions, skills, and a task with its files."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE, read_text
from superqode_opt.core.text import listing, same_skill
from superqode_opt.core.transcript import Attachment, Medium, media_type_of, medium_of
from superqode_opt.harness.spec.schema import Agent, Context
from superqode_opt.models.base import Model
from superqode_opt.models.providers import SERVERS
from superqode_opt.skill.discovery import SkillNotFoundError, find_skill
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.links import MAX_SHOWN_BYTES, fenced, linked_scripts, show_linked
from superqode_opt.skill.private import is_eval_name, is_private_in_a_fixture
from superqode_opt.skill.skill import Skill, load_skill, skill_body, with_folder
from superqode_opt.skill.snapshot import Snapshot, plain
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.tool_checks import SkillUsed

MAX_MEDIA_BYTES = 20 * MEGABYTE
_SNIFFED_BYTES = 8_192
# For any other model, the spec says what it takes.
_TAKES_BOTH = re.compile(r"(^|[/.])(claude-|gemini-|gpt-(4o|4\.[15]|[5-9])|o[13](?!-mini)\b|o4-mini)", re.IGNORECASE)


def media_taken(model: Model | None, declared: Collection[str] | None) -> frozenset[Medium]:
    """`declared` is the spec's `model_policy.config.inputs`."""
    both: tuple[Medium, ...] = ("image", "pdf")
    if model is None or model.provider not in SERVERS:
        return frozenset()
    if declared is not None:
        return frozenset(medium for medium in both if medium in declared)
    return frozenset(both if _TAKES_BOTH.search(model.name) else ())


def files_without_text(task: Task) -> Iterator[tuple[str, Path, str | None]]:
    """Each with its media type, where it is an image or a PDF."""
    for name, path in task_files(task):
        with suppress(OSError):  # A missing file has a message of its own.
            with path.open("rb") as file:
                start = file.read(_SNIFFED_BYTES)
            if (media_type := media_type_of(start)) or b"\0" in start:
                yield name, path, media_type


def attachments_of(task: Task, taken: Collection[Medium]) -> tuple[Attachment, ...]:
    """Raises RolloutError where they are too large."""
    found, room = [], MAX_MEDIA_BYTES
    for name, path, media_type in files_without_text(task) if taken else ():
        if media_type and medium_of(media_type) in taken:
            if (room := room - path.stat().st_size) < 0:
                limit = MAX_MEDIA_BYTES // MEGABYTE
                raise RolloutError(
                    f"The task's images and PDFs are over the limit of {limit} MB. List fewer or smaller ones."
                )
            found.append(Attachment(name, media_type, path.read_bytes()))
    return tuple(found)


_CALL = re.compile(r"\s*(?:/skill:|[/$])([\w.-]+)(?:\s+|\Z)")
_NO_WORDS = "Go ahead."


def invocation(task: Task, name: str, skill_text: str, *, manual_only: bool = False) -> str | None:
    """What the user writes after the skill's name, or None where loading it is left to the agent."""
    if (call := _CALL.match(task.prompt)) and same_skill(call[1], name):
        return task.prompt[call.end() :] or _NO_WORDS
    manual_only = manual_only or is_manual_only(skill_text)
    if not manual_only or only_asks_what_loads(task) or forbids_loading(task, name):
        return None
    return task.prompt


def only_asks_what_loads(task: Task) -> bool:
    return bool(task.checks) and all(isinstance(check, SkillUsed) for check in task.checks)


def forbids_loading(task: Task, name: str) -> bool:
    checks = (check for check in task.checks if isinstance(check, SkillUsed) and not check.expected)
    return any(same_skill(check.subject(name) or name, name) for check in checks)


MAX_INSTRUCTION_BYTES = MEGABYTE
MAX_ATTACHED_BYTES = MEGABYTE


@dataclass(frozen=True, slots=True)
class AgentBriefing:
    """What an agent is told before any task, apart from the skill under test."""

    system_prompt: str
    instructions: tuple[str, ...]
    skills: tuple[Skill, ...]
    warnings: tuple[str, ...]

    def instructions_message(self) -> str:
        """For an agent, which loads skills by itself."""
        return _paragraphs((self.system_prompt, *self.instructions))

    def system_message(self, under_test: Snapshot | None = None) -> str:
        """Each skill is followed by the files that it points to."""
        skills = [skill.snapshot for skill in self.skills] + ([under_test] if under_test else [])
        texts = (text for skill in skills for text in (skill_body(skill.text), show_linked(skill).text))
        return _paragraphs((self.system_prompt, *self.instructions, *texts))


def read_briefing(agent: Agent, context: Context, root: Path, under_test: Skill | None, inline: bool) -> AgentBriefing:
    """`inline` is for a model that has no tools to read a skill's files with."""
    instructions, missing_files = _read_instructions(context, root, under_test)
    skills, missing_skills = _read_skills(agent, context, root, under_test)
    warnings = [f"The instruction file {path} is missing, so the harness runs without it." for path in missing_files]
    warnings += [f"The listed skill {name} is missing, so the harness runs without it." for name in missing_skills]
    if inline:
        skills = [with_folder(skill, root) for skill in skills]
        warnings += [text for skill in skills for text in out_of_reach(skill.name, skill.snapshot)]
    else:  # A workspace takes a listed skill's own files from its folder.
        skills = [skill.borrowing(with_folder(skill, root).borrowed_files) for skill in skills]
    for skill in filter(None, (*skills, under_test)):
        warnings += skill.private_warnings
    return AgentBriefing(agent.system_prompt, tuple(instructions), tuple(skills), tuple(warnings))


def out_of_reach(name: str, skill: Snapshot) -> Iterator[str]:
    """Warnings of what the skill points to and a model without tools cannot use."""
    if left_out := show_linked(skill).left_out:
        yield (
            f"The model has no tools, and these files of {name} are not text or do not fit in the "
            f"{MAX_SHOWN_BYTES:,} bytes that follow it in the prompt: {listing(left_out)}. Use `flavor: coding`."
        )
    if scripts := linked_scripts(skill):
        yield f"The model has no tools, so it cannot run {listing(scripts)}. Use `flavor: coding` with a shell."


def _read_instructions(context: Context, root: Path, under_test: Skill | None) -> tuple[list[str], list[Path]]:
    texts: dict[Path, str] = {}  # By real path: CLAUDE.md is often a link to AGENTS.md.
    missing = []
    for name in context.instruction_files:
        path = root / os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            missing.append(path)
        elif not _is_live_file(path, under_test):
            texts[path.resolve()] = read_text(path, MAX_INSTRUCTION_BYTES)
    return list(texts.values()), missing


def _read_skills(agent: Agent, context: Context, root: Path, under_test: Skill | None) -> tuple[list[Skill], list[str]]:
    skills: dict[Path, Skill] = {}
    missing = []
    tested_name = under_test.name.casefold() if under_test else None
    for name in agent.skills:
        if name.casefold() == tested_name:
            continue
        try:
            path = find_skill(name, root, context.skills_dir)
        except SkillNotFoundError:
            missing.append(name)
            continue
        skill = load_skill(path)
        if skill.name.casefold() != tested_name and not _is_live_file(path, under_test):
            skills[path.resolve()] = skill
    return list(skills.values()), missing


def _is_live_file(path: Path, skill: Skill | None) -> bool:
    return skill is not None and skill.path is not None and path.resolve() == skill.path.resolve()


def user_message(task: Task, attached: Collection[str] = ()) -> str:
    """The prompt, then each file. Raises RolloutError where the files cannot be attached."""
    parts = [task.prompt]
    room = MAX_ATTACHED_BYTES
    for name, path in task_files(task):
        if name in attached:
            parts.append(f"File {name} is attached.")
            continue
        try:
            with path.open("rb") as file:
                data = file.read(MAX_ATTACHED_BYTES + 1)
        except OSError as error:
            raise RolloutError(f"The task's file {path} cannot be read ({error.strerror}).") from None
        parts.append(_attachment(name, data))
        room -= len(name) + (0 if b"\0" in data else len(data))
        if room < 0:
            raise RolloutError(
                f"The task's files are over the limit of {MAX_ATTACHED_BYTES / MEGABYTE:g} MB for one prompt. "
                "List fewer under `files`."
            )
    return "\n\n".join(parts)


def task_files(task: Task) -> Iterator[tuple[str, Path]]:
    for name, source in task.files.items():
        if not source.is_dir():
            yield name, source
        for folder, folders, files in os.walk(source):
            folders[:] = sorted(child for child in folders if is_attached(Path(folder, child), task))
            for path in (Path(folder, file) for file in sorted(files)):
                if path.is_file() and is_attached(path, task):
                    yield str(PurePosixPath(name, *path.relative_to(source).parts)), path


def is_attached(path: Path, task: Task) -> bool:
    """Of what lies in a task's folder. Hidden files and links are where keys and unrelated files come from."""
    if path.name.startswith(".") or path.is_symlink() or is_eval_name(path.name):
        return False
    return path.resolve() not in task.withheld.answers and not is_private_in_a_fixture(path)


def _attachment(name: str, data: bytes) -> str:
    if b"\0" in data:
        return f"File {name} is not text, and is not shown."
    return fenced(name, data.decode(errors="replace"))


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(plain(text).strip("\n") for text in texts if plain(text).strip())
