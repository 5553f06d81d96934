"""What a model is sent: an agent's instructions and skills, a task with its files, and a call of a skill by name."""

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

MAX_INSTRUCTION_BYTES = MEGABYTE
MAX_ATTACHED_BYTES = MEGABYTE
MAX_MEDIA_BYTES = 20 * MEGABYTE
_CALL = re.compile(r"\s*(?:/skill:|[/$])([\w.-]+)(?:\s+|\Z)")
"""A user calls a skill by name, as in `/deploy to staging`."""
_NO_WORDS = "Go ahead."
_SNIFFED_BYTES = 8_192
# For any other model, the spec says what it takes.
_TAKES_BOTH = re.compile(r"(^|[/.])(claude-|gemini-|gpt-(4o|4\.[15]|[5-9])|o[13](?!-mini)\b|o4-mini)", re.IGNORECASE)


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
    live = under_test.path.resolve() if under_test and under_test.path else None
    tested_name = under_test.name.casefold() if under_test else None
    warnings = []
    texts: dict[Path, str] = {}  # By real path: CLAUDE.md is often a link to AGENTS.md.
    for name in context.instruction_files:
        path = root / os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises on an unknown user)
        if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            warnings.append(f"The instruction file {path} is missing, so the harness runs without it.")
        elif path.resolve() != live:
            texts[path.resolve()] = read_text(path, MAX_INSTRUCTION_BYTES)
    skills: dict[Path, Skill] = {}
    for name in (name for name in agent.skills if name.casefold() != tested_name):
        try:
            path = find_skill(name, root, context.skills_dir)
        except SkillNotFoundError:
            warnings.append(f"The listed skill {name} is missing, so the harness runs without it.")
            continue
        skill = load_skill(path)
        if skill.name.casefold() == tested_name or path.resolve() == live:
            continue
        whole = with_folder(skill, root)
        if inline:
            skills[path.resolve()] = whole
            warnings += out_of_reach(whole.name, whole.snapshot)
        else:  # A workspace takes a listed skill's own files from its folder.
            skills[path.resolve()] = skill.borrowing(whole.borrowed_files)
    for skill in filter(None, (*skills.values(), under_test)):
        warnings += skill.private_warnings
    return AgentBriefing(agent.system_prompt, tuple(texts.values()), tuple(skills.values()), tuple(warnings))


def out_of_reach(name: str, skill: Snapshot) -> Iterator[str]:
    """Warnings of what the skill points to and a model without tools cannot use."""
    if left_out := show_linked(skill).left_out:
        yield (
            f"The model has no tools, and these files of {name} are not text or do not fit in the "
            f"{MAX_SHOWN_BYTES:,} bytes that follow it in the prompt: {listing(left_out)}. Use `flavor: coding`."
        )
    if scripts := linked_scripts(skill):
        yield f"The model has no tools, so it cannot run {listing(scripts)}. Use `flavor: coding` with a shell."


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
        room -= len(name)
        if b"\0" in data:
            parts.append(f"File {name} is not text, and is not shown.")
        else:
            parts.append(fenced(name, data.decode(errors="replace")))
            room -= len(data)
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


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(plain(text).strip("\n") for text in texts if plain(text).strip())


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
    files = files_without_text(task) if taken else ()
    media = [(name, path, kind) for name, path, kind in files if kind and medium_of(kind) in taken]
    if sum(path.stat().st_size for _, path, _ in media) > MAX_MEDIA_BYTES:
        limit = MAX_MEDIA_BYTES // MEGABYTE
        raise RolloutError(f"The task's images and PDFs are over the limit of {limit} MB. List fewer or smaller ones.")
    return tuple(Attachment(name, kind, path.read_bytes()) for name, path, kind in media)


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
