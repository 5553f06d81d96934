"""`init`: a harness and a starter task file for one skill. `demo`: a copy of the example project."""

import json
import os
import shlex
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.plugins import has_extra, install_command
from superqode_opt.core.secrets import scrub
from superqode_opt.core.text import command_line
from superqode_opt.harness.assembly import default_spec_for
from superqode_opt.harness.options import MODEL_CALL_TIMEOUT, HarnessOptions
from superqode_opt.harness.routing import choose_agent_model, choose_model, environment_choice
from superqode_opt.harness.spec.schema import Spec, parse_spec
from superqode_opt.jobs.options import DemoOptions, InitOptions, NoOptions
from superqode_opt.jobs.project import SCHEMA_FILE, harness_path, name_or_path, tasks_path
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.skills import read_skill
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import AGENT_CLIS, Model
from superqode_opt.models.connect import connect
from superqode_opt.skill.discovery import (
    ProjectEvals,
    SkillNeeds,
    SkillNotFoundError,
    find_skill,
    needs_of,
    project_skills,
    servers_beside,
)
from superqode_opt.skill.document import is_portable_name
from superqode_opt.skill.folder import Editable
from superqode_opt.skill.skill import SKILL_FILE, Skill, parse_skill
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.schema import task_file_schema
from superqode_opt.tasks.task import PLACEHOLDER, is_placeholder
from superqode_opt.views.blocks import Action, Blocks, Items, Notice, Text

_DEMO = Path(__file__).parents[2] / "data" / "demo"
"""Copies of the examples at the top of a checkout. Links would be lost on Windows, and in Codex's copy of a plugin."""
_HARNESS = "harness/demo.yaml"
_TASKS = "tasks/commit-subject.yaml"
_FILES = {".superqode/skills/commit-subject/SKILL.md": "SKILL.md", _HARNESS: "harness.yaml", _TASKS: "tasks.yaml"}
_OPTIMIZE = (
    f"superqode-opt skills optimize commit-subject --harness {_HARNESS} --tasks {_TASKS} --reflection-lm none --live"
)
_NO_MODEL = (
    "Say what will run the skill: --model provider/model (such as openai/gpt-5-mini or ollama/qwen3.5:9b), "
    f"or --runtime with an agent that you are logged in to ({', '.join(AGENT_CLIS)})."
)
_NO_SERVER_YET = (
    "The skill uses MCP tools, and every rollout would call their server for real. Point it at test data, and then "
    "take the # off `mcp_servers` in {harness}. Or give the tasks stubs under `tools`."
)


@dataclass(frozen=True, slots=True)
class Initialized:
    skill: str
    harness: Path
    tasks: Path
    written: tuple[Path, ...]
    kept: tuple[Path, ...]
    """They were there already, and are unchanged."""
    warnings: tuple[str, ...]
    has_tasks: bool
    """The task file was there, with more than the starter task."""
    next_command: str
    evals_command: str | None
    """Audits the evals that the skill has already."""
    import_command: str | None
    """Finds the corrections from which a new skill can learn."""


def print_schema(options: NoOptions) -> None:
    sys.stdout.write(_schema_text())


def _schema_text() -> str:
    return json.dumps(task_file_schema(), indent=2) + "\n"


def init(options: InitOptions) -> Initialized:
    root = options.root
    skill = _new_skill(options) if options.new else _existing_skill(options)
    evals = ProjectEvals(root).of(skill)
    harness = harness_path(skill, root)
    tasks = tasks_path(skill, root)
    texts = {
        harness: "",
        tasks: render("tasks.yaml.j2", schema=SCHEMA_FILE, placeholder=PLACEHOLDER),
        tasks.with_name(SCHEMA_FILE): _schema_text(),
    }
    kept = tuple(filter(os.path.lexists, texts))
    name = skill.name if options.new else name_or_path(skill, root)
    warnings = list(skill.warnings)
    if harness not in kept:
        model = _model(options)
        needs = _needs(skill, evals, model)
        texts[harness] = _harness(skill, name, model, needs, root)
        parse_spec(texts[harness], harness)
        warnings += _unready(model)
        if needs.mcp:
            warnings.append(_NO_SERVER_YET.format(harness=harness))
        if options.model and environment_choice()[1] not in ("", options.model):
            warnings.append("SUPERQODE_MODEL is set, and outranks the harness. Unset it to use the harness's model.")
    elif options.model or options.provider or options.runtime or options.base_url:
        warnings.append(f"{harness} keeps the model that it names. To change that, edit the file or delete it.")

    new_files = {path: text for path, text in texts.items() if path not in kept}
    if options.new and skill.path:
        new_files = {skill.path: skill.text} | new_files
    _write(new_files)
    has_tasks = False
    with suppress(InputError):  # The command that runs them says what is wrong.
        has_tasks = not all(map(is_placeholder, load_tasks(tasks).tasks))
    words = ("skills", "optimize") if has_tasks else ("tasks", "draft")
    next_command = command_line(*words, name, root=root, live=True)
    audit = command_line("tasks", "audit", skill=name, tasks=evals, root=root) if evals else None
    from_logs = command_line("tasks", "import", name, root=root) if options.new else None
    return Initialized(
        skill.name, harness, tasks, tuple(new_files), kept, tuple(warnings), has_tasks, next_command, audit, from_logs
    )


def _existing_skill(options: InitOptions) -> Skill:
    if options.description:
        raise InputError("--description is for a skill that does not exist yet. Add --new, or leave it out.")
    return read_skill(options.skill, options.root)


def _new_skill(options: InitOptions) -> Skill:
    name = options.skill.strip()
    if not is_portable_name(name):
        raise InputError(f'"{name}" is no name for a skill. Use lower-case words with hyphens, as in release-notes.')
    with suppress(SkillNotFoundError):
        found = find_skill(name, options.root)
        raise InputError.at(found, None, "is a skill of that name already. Leave --new out, or give another name.")
    words = name.replace("-", " ")
    description = " ".join((options.description or f"Use for any request about {words}.").split())
    text = render("skill.md.j2", name=name, description=description, title=words.capitalize())
    return parse_skill(text, _home_of_skills(options) / name / SKILL_FILE)


def _home_of_skills(options: InitOptions) -> Path:
    """Where most of the project's skills are, else where the chosen agent looks."""
    homes = Counter(skill.path.parent.parent for skill in project_skills(options.root) if skill.path)
    for home, _ in homes.most_common():
        if home.name == "skills" and home.is_relative_to(options.root):
            return home
    agent = AGENTS.get(options.runtime or (options.model or "").lower())
    return options.root / (agent.skills_folder if agent else ".agents/skills")


def _write(files: dict[Path, str]) -> None:
    for path in files:
        folder = next(filter(os.path.lexists, path.absolute().parents))
        if not folder.is_dir():
            raise InputError.at(folder, None, "is a file, where init needs a folder. Move it, or give --root.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)


def _needs(skill: Skill, evals: Path | None, model: Model) -> SkillNeeds:
    """The skill's evals may show a need that its text does not."""
    if model.provider == "embedded":  # It calls no tools.
        return SkillNeeds(None)
    needs = needs_of(skill)
    if evals is None:
        return needs
    try:
        spec, _ = default_spec_for(load_tasks(evals).tasks, Spec(), HarnessOptions(), skill)
    except InputError:
        return needs  # The command that runs them says what is wrong.
    if spec.flavor != "coding":
        return needs
    shell = needs.shell or spec.execution_policy.allow_shell
    return SkillNeeds(needs.reason or "The skill's evals check an agent's work", shell, needs.mcp)


def _model(options: InitOptions) -> Model:
    """An agent CLI is the provider of its own model."""
    name = (options.model or "").strip()
    agent: str | None = options.runtime
    if name.lower() in AGENT_CLIS and not agent:
        name, agent = "", name.lower()
    spec = Spec()
    flags = HarnessOptions(model=name or None, provider=options.provider)
    if agent in AGENT_CLIS:
        model = choose_agent_model(agent, spec, spec.lead_agent, flags)
    elif name or environment_choice()[1]:
        model = choose_model(spec, spec.lead_agent, flags)
    else:
        raise InputError(_NO_MODEL)
    return Model(model.provider, model.name, options.base_url and _checked_url(options.base_url.strip(), model))


def _checked_url(url: str, model: Model) -> str:
    if model.provider in (*AGENT_CLIS, "embedded"):
        raise InputError(f"{model.provider} does not use --base-url. Leave it out.")
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InputError("--base-url must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError("--base-url is written to the harness, so it may hold no login or query. Use a key variable.")
    return url


def _harness(skill: Skill, name: str, model: Model, needs: SkillNeeds, root: Path) -> str:
    agent = model.provider if model.provider in AGENT_CLIS else None
    markdown = [path for path in skill.files if path.lower().endswith(".md")]
    editable = [path for path in markdown if not Editable((path,)).refusal(path, skill.files[path], skill.folder)]
    servers = servers_beside(skill, root) or {"NAME": {"command": "PROGRAM", "args": []}}
    return render(
        "harness.yaml.j2",
        needs=needs,
        servers=[scrub(f"{json.dumps(key)}: {json.dumps(server)}") for key, server in servers.items()],
        editable=editable,
        name=skill.name,
        skill=name,
        agent=agent,
        model=model.name if agent else str(model),
        base_url=model.base_url,
    )


def _unready(model: Model) -> list[str]:
    """A missing key, server or program is better heard of now. Nothing is sent."""
    try:
        if model.provider != "embedded":  # Opening that one would load it.
            connect(model, timeout=MODEL_CALL_TIMEOUT, max_workers=1).close()
    except InputError as error:
        return [str(error)]
    return []


def init_view(result: Initialized) -> Blocks:
    for path in result.written:
        yield Text(f"Wrote {path}")
    for path in result.kept:
        yield Text(f"Kept {path}, which was there already")
    yield from map(Notice, result.warnings)
    if result.has_tasks:
        yield Action(f"{result.tasks} has tasks already. Next, search for edits", result.next_command)
        return
    focus = "If the skill gets something wrong today, add --focus 'what a good answer looks like'."
    yield Action(f"Next, write tasks in {result.tasks}, or have the model draft 30", result.next_command, focus)
    if result.import_command:
        yield Action("Or turn the times that you corrected your agent into tasks", result.import_command)
    if result.evals_command:
        yield Action("The skill has evals of its own, which work as tasks too. To audit them", result.evals_command)


@dataclass(frozen=True)
class Demo:
    files: tuple[Path, ...]
    commands: tuple[str, ...]
    """What to run next, in order."""


def write_demo(options: DemoOptions) -> Demo:
    """For users who have no checkout. Writes nothing if a file with other text is in the way."""
    folder = options.folder
    texts = {folder / name: (_DEMO / source).read_text("utf-8") for name, source in _FILES.items()}
    for path in filter(os.path.lexists, texts):
        if not path.is_file() or path.read_bytes() != texts[path].encode():
            raise InputError.at(path, None, "already exists and differs, so nothing was written. Give a new folder.")
    for path, text in texts.items():
        write_atomically(path, text)
    install = [] if has_extra("embedded") else [install_command("embedded")]
    place = folder.absolute() if str(folder).startswith("-") else folder
    enter = [] if folder.samefile(".") else [f"cd {shlex.quote(str(place))}"]
    return Demo(tuple(texts), (*install, *enter, _OPTIMIZE))


def demo_view(demo: Demo) -> Blocks:
    yield Text("The demo project is ready:")
    yield Items([str(path) for path in demo.files])
    lead = "Next, optimize the skill. The first run downloads the model (about 730 MB)"
    yield Action(lead, "\n  ".join(demo.commands))
