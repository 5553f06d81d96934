"""Finding skills, in the project and the home folder, and what a project holds for one: evals and MCP servers."""

import filecmp
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, project_files, read_plain
from superqode_opt.core.text import listing, skill_key, suggestion
from superqode_opt.skill.document import find_entry, split_frontmatter
from superqode_opt.skill.folder import plugin_root_from
from superqode_opt.skill.links import show_linked
from superqode_opt.skill.private import holds_evals
from superqode_opt.skill.skill import INSTRUCTION_FILES, Skill, is_skill_file, load_skill, name_by_place, skill_file
from superqode_opt.skill.snapshot import is_script

_OWNERS = (".superqode", ".agents", ".claude", ".codex", ".opencode", ".pi", ".gemini", ".github", ".cursor")
SKILL_FOLDERS = tuple(f"{owner}/skills" for owner in _OWNERS)
_HOME_ONLY_FOLDERS = (".config/opencode/skills", ".pi/agent/skills")
_NEVER_ABOVE_A_SKILL = {"evals", "fixtures", "testdata", "node_modules", "skill-optimizations"}
_TEST_FOLDERS = {"test", "tests", "testing", "__tests__", "vendor"}
"""A skill under one of these is not the project's own. Inside `skills/`, the same names are only groups."""

_EVAL_FILES = ("evals.json", "test-prompts.json")
_TRIGGER_FILES = ("trigger-evals.json", "trigger-eval.json", "trigger_evals.json", "trigger_eval.json")
_NAMES_NO_SKILL = re.compile(r"evals?|evaluations?|tests?|testing|skills|.+-workspace")
_SHELL_BLOCK = re.compile(r"^\s*```\s*(bash|sh|shell|zsh|console|powershell)\b", re.IGNORECASE | re.MULTILINE)
_MCP_TOOLS = re.compile(r"\bmcp__\w|\bMCP (tools?|servers?)\b")
_WRITES_A_FILE = re.compile(
    r"\b(write|save|create|update|edit|append)s?\b[^.\n]{0,80}`[\w./<>{}-]+\.[a-z]{2,4}`", re.IGNORECASE
)
_SERVER_FILES = (".mcp.json", "mcp.json")


class SkillNotFoundError(InputError):
    """No skill has this name or path."""


def find_skill(name_or_path: str, root: Path, skills_dir: Path | None = None) -> Path:
    """The skill's file. A path counts from the working folder, then from the root."""
    is_path = "/" in name_or_path or os.sep in name_or_path or name_or_path in (".", "..")
    if not is_path and (path := _by_name(name_or_path, root, skills_dir)):
        return path
    given = Path(os.path.expanduser(name_or_path))  # noqa: PTH111 (Path's own raises for an unknown user)
    for path in (given, root / given):
        exists = name_or_path and os.path.exists(path)  # noqa: PTH110 (Path's own raises for a long name)
        # A folder that merely shares a skill's name, such as `tests`, is not that skill.
        if exists and (is_path or file_of(path)):
            return skill_file(path)
    if is_path:
        raise SkillNotFoundError(f"{name_or_path}: no such file or folder. Give a skill's name, file or folder.")
    raise SkillNotFoundError(f'No skill is named "{name_or_path}". {_advice(name_or_path, root, skills_dir)}')


def list_skills(root: Path, skills_dir: Path | None = None) -> list[Skill]:
    """By name. Copies count once, and a project's skill hides the home folder's of the same name."""
    return _distinct(_all_ranks(root, skills_dir))


def project_skills(root: Path, skills_dir: Path | None = None, beside: Iterable[Path] = ()) -> list[Skill]:
    """Without the home folder's, and with those that lie `beside` these skills' folders. Copies count once."""
    installed, *others = _project_ranks(root, skills_dir)
    neighbours = _in_folders(folder.parent for folder in beside if not root.is_relative_to(folder))
    return _distinct([installed + neighbours, *others])


def instruction_files(root: Path) -> list[Path]:
    """AGENTS.md and its like, at the top of the project. Of two names for one file, the first counts."""
    by_place: dict[Path, Path] = {}
    for name in INSTRUCTION_FILES:
        if (root / name).is_file():
            by_place.setdefault((root / name).resolve(), root / name)
    return list(by_place.values())


def may_be_a_skill(folder: Path, root: Path) -> bool:
    """Whether a SKILL.md in this folder is the project's own, and no fixture or copy in a run or an export."""
    above = folder.relative_to(root).parts[:-1]
    if not _NEVER_ABOVE_A_SKILL.isdisjoint(above):
        return False
    if not _TEST_FOLDERS.isdisjoint(takewhile(lambda name: name != "skills", above)):
        return False
    return not any(holds_evals(place) for place in folder.parents[: len(above)])


def file_of(path: Path) -> Path | None:
    """The skill's file, if the path is one or is a folder that holds one."""
    with suppress(InputError, OSError):
        file = skill_file(path)
        if file.is_file():
            return file
    return None


def _all_ranks(root: Path, skills_dir: Path | None) -> Iterator[list[Path]]:
    yield from _project_ranks(root, skills_dir)
    yield instruction_files(root)
    yield _in_folders(Path.home() / folder for folder in (*SKILL_FOLDERS, *_HOME_ONLY_FOLDERS))


def _project_ranks(root: Path, skills_dir: Path | None) -> Iterator[list[Path]]:
    """A skill hides those of its name in later ranks. The whole project is listed only when the first rank fails."""
    installed = _in_folders(root / folder for folder in (skills_dir, *SKILL_FOLDERS) if folder)
    yield installed
    known = set(installed)
    files = [file for file in _skill_files_of_project(root) if file not in known]
    yield [file for file in files if "skills" in file.relative_to(root).parts]
    yield [file for file in files if "skills" not in file.relative_to(root).parts]


def _skill_files_of_project(root: Path) -> list[Path]:
    """A SKILL.md inside another skill's folder is an example or a template of that skill."""
    by_folder: dict[Path, Path] = {}
    for file in project_files(root, is_skill_file):
        if may_be_a_skill(file.parent, root):
            by_folder.setdefault(file.parent, file)
    holders = by_folder.keys() - {root}
    return [file for folder, file in by_folder.items() if holders.isdisjoint(folder.parents)]


def _in_folders(folders: Iterable[Path]) -> list[Path]:
    return list(chain.from_iterable(map(_skill_files, dict.fromkeys(folders))))


def _skill_files(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Skills lie directly in the folder, or in a folder that groups them."""
    with suppress(OSError):
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith("."):
                continue
            file = file_of(entry)
            if file and file != entry:
                yield file
            elif not file and depth > 1:
                yield from _skill_files(entry, depth - 1)


def _distinct(ranks: Iterable[list[Path]]) -> list[Skill]:
    skills: dict[tuple[str, str], Skill] = {}
    for rank in ranks:
        hidden = {name for name, _ in skills}
        for path in rank:
            with suppress(InputError):
                skill = load_skill(path)
                if skill.name not in hidden:
                    skills.setdefault((skill.name, skill.text), skill)
    return sorted(skills.values(), key=lambda skill: skill.name.casefold())


def _names_of(path: Path) -> set[str]:
    """A skill that cannot be read is still found by its place, and loading it then names the cause."""
    names = {name_by_place(path)}
    with suppress(InputError):
        names.add(load_skill(path).name)
    return names


def _by_name(name: str, root: Path, skills_dir: Path | None) -> Path | None:
    for rank in _all_ranks(root, skills_dir):
        in_any_case = [path for path in rank if name.casefold() in map(str.casefold, _names_of(path))]
        paths = [path for path in in_any_case if name in _names_of(path)] or in_any_case
        if not all(filecmp.cmp(paths[0], copy, shallow=False) for copy in paths[1:]):
            where = listing([str(path) for path in paths])
            raise InputError(f'Different skills are named "{name}": {where}. Give the path of one.')
        if paths:
            return paths[0]
    return None


def _advice(name: str, root: Path, skills_dir: Path | None) -> str:
    if names := [skill.name for skill in list_skills(root, skills_dir)]:
        return suggestion(name, names)
    return f"There is no SKILL.md under {root}. Give a path or --root, or start a skill with `init NAME --new`."


class ProjectEvals:
    """The project is listed once, so keep one of these while you ask about many skills."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def of(self, skill: Skill, *, triggers: bool = False) -> Path | None:
        """The skill's evals or trigger set: in its folder, else the nearest file that names it, else its plugin's."""
        if skill.path is None:
            return None
        names = _TRIGGER_FILES if triggers else _EVAL_FILES
        for folder in (skill.path.parent / "evals", skill.path.parent):
            for name in names:
                if (folder / name).is_file():
                    return folder / name
        place = skill.path.resolve()
        if not place.is_relative_to(self._root.resolve()):
            return None
        found = []
        for key in (skill_key(skill.name), skill_key(name_by_place(skill.path))):
            found += [file for file in self._by_skill.get(key, ()) if file.name in names]
        if not found and not triggers:
            return _evals_of_its_plugin(place.parent)
        return max(found, key=lambda file: len(os.path.commonpath([place, file.resolve()])), default=None)

    @cached_property
    def _by_skill(self) -> dict[str, list[Path]]:
        by_skill: dict[str, list[Path]] = {}
        for file in project_files(self._root, lambda name: name in _EVAL_FILES + _TRIGGER_FILES):
            folders = file.relative_to(self._root).parents[:-1]
            if any(file_of(self._root / folder) for folder in folders):
                continue  # It belongs to the skill whose folder it is in.
            for name in filter(None, (_stated_skill(file), _named_by_place(folders))):
                by_skill.setdefault(skill_key(name), []).append(file)
        return by_skill


def _evals_of_its_plugin(folder: Path) -> Path | None:
    """The cases of `claude plugin eval` under the skill's name, or all of a plugin's evals if it has no other skill."""
    plugin = (folder / plugin_root_from(folder)).resolve()
    evals = plugin / "evals"
    if not holds_evals(evals):
        return None
    is_alone = all(file.resolve().parent == folder for file in _skill_files(plugin / "skills"))
    if is_alone and (evals / "evals.json").is_file() and not _stated_skill(evals / "evals.json"):
        return evals / "evals.json"
    suite = evals if is_alone else evals / folder.name
    return suite if any(suite.rglob("prompt.md")) or any(suite.rglob("case.yaml")) else None


def _stated_skill(file: Path) -> str | None:
    with suppress(InputError, ValueError, AttributeError, RecursionError):
        data = json.loads(read_plain(file))
        return str(data.get("skill_name") or data.get("skill") or "")
    return None


def _named_by_place(folders: Sequence[Path]) -> str | None:
    """The nearest folder above the file that is more than a place for tests, as in `testing/NAME/evals/`."""
    for folder in folders:
        if not _NAMES_NO_SKILL.fullmatch(folder.name):
            return folder.name
    return None


@dataclass(frozen=True)
class SkillNeeds:
    reason: str | None
    """Why it needs an agent with tools, as the start of a sentence. None where one prompt and one reply will do."""
    shell: bool = False
    mcp: bool = False


def needs_of(skill: Skill) -> SkillNeeds:
    head, body = split_frontmatter(skill.text)
    entry = find_entry(head, "allowed-tools")
    allowed_tools = entry[1].strip() if entry else ""
    mcp = bool(_MCP_TOOLS.search(skill.text))
    if any(is_script(path, file) for path, file in skill.files.items()):
        return SkillNeeds("The skill has scripts", shell=True, mcp=mcp)
    if "bash" in allowed_tools.lower() or _SHELL_BLOCK.search(body):
        return SkillNeeds("The skill runs commands", shell=True, mcp=mcp)
    if mcp or allowed_tools:
        return SkillNeeds("The skill uses tools", mcp=mcp)
    if _WRITES_A_FILE.search(body):
        return SkillNeeds("The skill writes files")
    if show_linked(skill.snapshot).left_out:
        return SkillNeeds("The skill has files that do not fit in a prompt")
    return SkillNeeds(None)


def servers_beside(skill: Skill, root: Path) -> dict[str, dict[str, object]]:
    """The MCP servers of the plugin or the project that holds the skill. Their variables' values are never copied."""
    for folder in skill.path.resolve().parents if skill.path else ():
        if not folder.is_relative_to(root.resolve()):
            break
        for name in _SERVER_FILES:
            if servers := _servers_in(folder / name):
                return servers
    return {}


def _servers_in(file: Path) -> dict[str, dict[str, object]]:
    servers: dict[str, dict[str, object]] = {}
    with suppress(InputError, ValueError, AttributeError, TypeError, RecursionError):
        document = json.loads(read_plain(file, MEGABYTE))
        for name, server in document.get("mcpServers", document).items():
            if "command" in server:
                servers[name] = {"command": server["command"], "args": server.get("args", [])}
                if server.get("env"):
                    servers[name]["env"] = {variable: f"${{{variable}}}" for variable in server["env"]}
    return servers
