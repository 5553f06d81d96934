"""Where `init` puts a skill's files, and the commands that lead from one step to the next."""

import json
import os
import shlex
from contextlib import suppress
from pathlib import Path

from superqode_opt.artifacts.discovery import find_skill
from superqode_opt.artifacts.skill import Skill, load_skill
from superqode_opt.core.errors import InputError
from superqode_opt.core.names import safe_name
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.workflows.options import flag_of

SCHEMA_FILE = "task-file.schema.json"


def harness_path(skill: Skill, root: Path) -> Path:
    return root / "harness" / f"{safe_name(skill.name)}.yaml"


def tasks_path(skill: Skill, root: Path, *, triggers: bool = False) -> Path:
    return root / "tasks" / f"{safe_name(skill.name)}{'-triggers' * triggers}.yaml"


def spec_for(skill: str, options: HarnessOptions) -> Path | None:
    """The harness that `init` wrote for this skill, if there is one."""
    path = harness_path(load_skill(find_skill(skill, options.root)), options.root)
    return path if path.is_file() else None


def harness_flags(spec_path: Path | None, options: HarnessOptions) -> dict[str, object]:
    """What the next command needs to run on the same harness."""
    names = ("model", "provider", "runtime", "judge_lm", "working_dir", "sandbox", "root")
    return {"harness": spec_path} | {name: getattr(options, name) for name in names}


def name_or_path(skill: Skill, root: Path) -> str:
    """What finds this skill from the root: its name where that is enough."""
    assert skill.path
    with suppress(InputError):
        if find_skill(skill.name, root).samefile(skill.path):
            return skill.name
    return os.path.join(os.curdir, os.path.relpath(skill.path, root))  # noqa: PTH118 (Path drops the dot)


def command(*words: str, **flags: object) -> str:
    """To copy and paste. A flag that is None, False or the current folder is left out."""
    parts = ["superqode-opt", *words]
    for name, value in flags.items():
        if value is not None and value is not False and not (name == "root" and value == Path()):
            parts += [flag_of(name)] if value is True else [flag_of(name), str(value)]
    return shlex.join(parts)


def render(template: str, **values: object) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=not text.isprintable())
    return environment.get_template(template).render(values)
