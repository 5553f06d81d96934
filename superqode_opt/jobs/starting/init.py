"""`init`: a harness and a starter task file for one skill."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from superqode_opt.core.command_line import command_line
from superqode_opt.core.errors import InputError
from superqode_opt.harness.options import MODEL_CALL_TIMEOUT, HarnessOptions
from superqode_opt.harness.routing import choose_agent_model, choose_model, environment_choice
from superqode_opt.harness.spec.loading import Spec, parse_spec
from superqode_opt.jobs.layout import SCHEMA_FILE, harness_path, name_or_path, tasks_path
from superqode_opt.jobs.options import InitOptions
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.skills import read_skill
from superqode_opt.models.base import AGENT_CLIS, Model
from superqode_opt.models.connect import connect
from superqode_opt.skill.editable import Editable
from superqode_opt.skill.evals import ProjectEvals
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import is_script
from superqode_opt.tasks.schema import task_file_schema
from superqode_opt.tasks.starter import PLACEHOLDER

_NO_MODEL = (
    "Say what will run the skill: --model provider/model (such as openai/gpt-5-mini or ollama/qwen3.5:9b), "
    f"or --runtime with an agent that you are logged in to ({', '.join(AGENT_CLIS)})."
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
    next_command: str
    evals_command: str | None
    """Audits the evals that the skill has already."""


def schema_text() -> str:
    return json.dumps(task_file_schema(), indent=2) + "\n"


def init(options: InitOptions) -> Initialized:
    root = options.root
    skill = read_skill(options.skill, root)
    harness, tasks = harness_path(skill, root), tasks_path(skill, root)
    texts = {
        harness: "",
        tasks: render("tasks.yaml.j2", schema=SCHEMA_FILE, placeholder=PLACEHOLDER),
        tasks.with_name(SCHEMA_FILE): schema_text(),
    }
    kept = tuple(filter(os.path.lexists, texts))
    warnings = list(skill.warnings)
    if harness not in kept:
        model = _model(options)
        texts[harness] = _harness(skill, model, root)
        parse_spec(texts[harness], harness)
        warnings += _unready(model)
        if options.model and environment_choice()[1] not in ("", options.model):
            warnings.append("SUPERQODE_MODEL is set, and outranks the harness. Unset it to use the harness's model.")
    elif options.model or options.provider or options.runtime or options.base_url:
        warnings.append(f"{harness} keeps the model that it names. To change that, edit the file or delete it.")
    written = tuple(path for path in texts if path not in kept)
    for folder in {path.parent for path in written}:
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError.at(folder, None, "is a file, where init needs a folder. Move it, or give --root.")
    for path in written:
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(texts[path])
    draft = command_line("tasks", "draft", name_or_path(skill, root), root=root, live=True)
    evals = ProjectEvals(root).of(skill)
    audit = command_line("tasks", "audit", skill=name_or_path(skill, root), tasks=evals, root=root) if evals else None
    return Initialized(skill.name, harness, tasks, written, kept, tuple(warnings), draft, audit)


def _model(options: InitOptions) -> Model:
    """An agent CLI is the provider of its own model."""
    name = (options.model or "").strip()
    agent: str | None = options.runtime
    if name.lower() in AGENT_CLIS and not agent:
        name, agent = "", name.lower()
    spec, flags = Spec(), HarnessOptions(model=name or None, provider=options.provider)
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


def _harness(skill: Skill, model: Model, root: Path) -> str:
    agent = model.provider if model.provider in AGENT_CLIS else None
    markdown = [path for path in skill.files if path.lower().endswith(".md")]
    editable = [path for path in markdown if not Editable((path,)).refusal(path, skill.files[path], skill.folder)]
    return render(
        "harness.yaml.j2",
        scripts=model.provider != "embedded" and any(is_script(*each) for each in skill.files.items()),
        editable=editable,
        name=skill.name,
        skill=name_or_path(skill, root),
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
