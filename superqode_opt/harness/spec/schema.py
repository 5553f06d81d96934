"""A harness spec, which is SuperQode's `harness.yaml` with a few more keys, and reading one with what it inherits."""

import os
import re
import shlex
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text
from superqode_opt.core.fitting import Form, unknown_key, validate
from superqode_opt.core.text import fold

MAX_SPEC_BYTES = MEGABYTE
MAX_ANCESTORS = 16

_TEMPLATES: dict[str, dict[str, Any]] = {
    "coding": {"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": True}},
    "no_tool": {"flavor": "no_tool"},
}


def folded(value: Any) -> Any:
    return fold(value) if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    """A lone value is a list of one, and an empty item is no item."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if item not in (None, "")]


class NoEffect(AfterValidator):
    """Marks a key that SuperQode defines and nothing here acts on."""


def no_effect(keys: str = "") -> NoEffect:
    """For a section, `keys` are those that it may hold."""
    known = keys.split()

    def check(value: Any) -> Any:
        if known and isinstance(value, dict):
            for key in value:
                if fold(key) not in known:
                    raise ValueError(unknown_key(key, known).problem)
        return value

    return NoEffect(check)


Unused = Annotated[Any, no_effect()]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Lowercase = Annotated[str, AfterValidator(lambda word: word.strip().lower())]


class Section(Form):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.model_fields
        return {key: value for key, value in data.items() if value not in (None, "") or fold(key) not in known}

    def unused_keys(self, prefix: str = "") -> Iterator[str]:
        """The dotted names of the keys that were given and have no effect."""
        for key, field in type(self).model_fields.items():
            if key not in self.model_fields_set:
                continue
            if any(isinstance(mark, NoEffect) for mark in field.metadata):
                yield prefix + key
                continue
            value = getattr(self, key)
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Section):
                    yield from item.unused_keys(f"{prefix}{key}.")
        yield from (prefix + fold(key) for key in self.model_extra or ())


class OpenSection(Section):
    """A `config` section, where SuperQode's runtimes keep settings of their own."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="after")
    def _no_near_miss(self) -> Self:
        """A misspelt `base_url` would send the tasks to another server."""
        known = type(self).model_fields
        for key in self.model_extra or ():
            if get_close_matches(fold(key[:100]), known, cutoff=0.8):
                raise ValueError(unknown_key(key, known).problem)
        return self


Flavor = Literal["no_tool", "coding", "decision"]
_Input = Annotated[Literal["text", "image", "pdf"], BeforeValidator(folded)]
Mode = Literal["single", "chain", "parallel", "router", "orchestrator", "evaluator_optimizer"]
_OWN_HEADER = re.compile(r"authorization|(x-)?api-key|host|content-.*|transfer-encoding", re.IGNORECASE)
_ROUTING_HEADER = re.compile(r"host|url|base|target|config", re.IGNORECASE)

_NEWER: Any = Field(default=None, exclude_if=lambda value: value is None)
"""A stored run's fingerprint holds the dumped spec, so a newer key is dumped only where it is used."""


class ServerSpec(OpenSection):
    """An MCP server, as agents' own configs write one."""

    command: str | None = None
    args: Names = ()
    env: dict[str, str] = Field(default_factory=dict)
    type: Lowercase = "stdio"


class RuntimeConfig(OpenSection):
    command: tuple[str, ...] = ()
    mcp_servers: dict[str, ServerSpec] | tuple[str, ...] | None = _NEWER
    """SuperQode also takes a list of names, of servers that are set up elsewhere."""

    @property
    def stdio_servers(self) -> dict[str, ServerSpec]:
        named = self.mcp_servers if isinstance(self.mcp_servers, dict) else {}
        return {name: server for name, server in named.items() if server.command and server.type == "stdio"}

    @field_validator("mcp_servers")
    @classmethod
    def _plain_names(cls, servers: Any) -> Any:
        for name in servers if isinstance(servers, dict) else ():
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", name):
                raise ValueError("needs names of 1 to 32 letters, digits, `_` or `-`. Rename the server.")
        return servers

    @field_validator("command", mode="before")
    @classmethod
    def _split_a_line(cls, value: Any) -> Any:
        return shlex.split(value) if isinstance(value, str) else value


class RuntimeSection(Section):
    backend: Lowercase = "builtin"
    config: RuntimeConfig = RuntimeConfig()
    fallback_backends: Unused = None
    fallbacks: Unused = None


class PriceSpec(Section):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: NonNegativeFloat | None = _NEWER
    cache_write: NonNegativeFloat | None = _NEWER


class ModelConfig(OpenSection):
    provider: Lowercase | None = None
    base_url: str | None = None
    api: Annotated[Literal["responses", "chat"] | None, BeforeValidator(folded)] = _NEWER
    inputs: Annotated[tuple[_Input, ...], BeforeValidator(as_list)] | None = _NEWER
    max_tokens: PositiveInt | None = None
    price: PriceSpec | None = None
    max_iterations: PositiveInt | None = None
    max_rollout_cost: PositiveFloat | None = _NEWER
    service_tier: Lowercase | None = _NEWER
    headers: dict[str, str] | None = _NEWER

    @field_validator("headers")
    @classmethod
    def _lead_nowhere_else(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        """Some gateways pass a request, with its key, on to whichever server a header names."""
        for name, value in (headers or {}).items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and value.isascii() and value.isprintable()):
                raise ValueError(f"has {name!r}, which is no HTTP header. Use plain ASCII, on one line.")
            if _OWN_HEADER.fullmatch(name):
                raise ValueError(f"may not set {name}. The key and the server come from the provider's variables.")
            names_a_server = "://" in value or _ROUTING_HEADER.search(name)
            if names_a_server and not re.fullmatch(r"\$\{\w+\}", value):
                raise ValueError(f"may not name a server in {name}. Put it in a variable, and write ${{NAME}}.")
        return headers and {name: value.strip() for name, value in headers.items()}

    @field_validator("base_url")
    @classmethod
    def _has_a_scheme(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("must be a URL that starts with http:// or https://.")
        return url


class ModelPolicy(Section):
    primary: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    reasoning: Lowercase | None = None
    config: ModelConfig = ModelConfig()
    # Answering with another model during an outage would mix two models in one scorecard.
    fallbacks: Annotated[Names, no_effect()] = ()
    fallback: Unused = None
    profile: Unused = None
    context_window: Unused = None
    local_hardware: Unused = None
    tool_call_format: Unused = None
    pack: Unused = None


class ExecutionPolicy(Section):
    sandbox: Lowercase | None = None
    allow_read: bool = True
    allow_write: bool = False
    allow_shell: bool = False
    allow_network: bool = False
    allowed_commands: Names = ()
    approval_profile: Unused = None
    blocked_categories: Unused = None
    permission_rules: Unused = None
    config: Unused = None


class Agent(Section):
    id: str = "main"
    role: str = ""
    model: str | None = None
    system_prompt: str = ""
    skills: Names = ()
    tools: Annotated[tuple[Lowercase, ...], BeforeValidator(as_list)] | None = None
    """None where the spec names none, which differs from an empty list."""
    max_iterations: PositiveInt | None = None
    delegates_to: Unused = None
    output_schema: Unused = None
    config: Unused = None


class WorkflowSection(Section):
    mode: Annotated[Mode, BeforeValidator(folded)] = "single"
    preset: Unused = None
    max_task_depth: Unused = None
    parallelism: Unused = None
    merge_strategy: Unused = None
    config: Unused = None


class Context(Section):
    instruction_files: Names = ()
    skills_dir: Path | None = None
    roles_dir: Unused = None
    session_storage: Unused = None
    prompt_persistence: Unused = None
    compaction: Unused = None
    memory: Unused = None


class Step(Section):
    name: str = ""
    command: str = Field(pattern=r"\S")
    enabled: bool = True
    timeout: PositiveFloat | None = None


class Checks(Section):
    enabled: bool = True
    timeout_seconds: PositiveFloat = 300
    custom_steps: Annotated[tuple[Step, ...], BeforeValidator(as_list)] = ()
    fail_on_error: Unused = None
    config: Unused = None

    @property
    def active_steps(self) -> tuple[Step, ...]:
        return tuple(step for step in self.custom_steps if self.enabled and step.enabled)


class OptimizationSection(Section):
    editable_surfaces: Annotated[tuple[Lowercase, ...], BeforeValidator(as_list)] = ()
    protected_surfaces: Annotated[tuple[Lowercase, ...], BeforeValidator(as_list)] = ()
    edit: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    heldout_fraction: float = Field(default=0.3, ge=0, le=1)
    enabled: Unused = None
    require_human_apply: Unused = None
    max_candidate_edits: Unused = None
    config: Unused = None


_RECURSION = (
    "enabled max_depth max_children max_parallel max_wall_seconds max_budget child_model child_sandbox "
    "write_policy config"
)
_SYSTEMONE = (
    "enabled mode trace_dir tool_search_mode client provider policy_reviewed endpoint api_key_env pack model "
    "replay_path replay_trace record_dir timeout_ms airplane"
)


class Spec(Section):
    version: PositiveInt = 1
    name: str = "default"
    description: str = ""
    inherits: str | None = None
    extends: str | None = None
    """Another name for `inherits`."""
    flavor: Flavor = "no_tool"
    runtime: RuntimeSection = RuntimeSection()
    model_policy: ModelPolicy = ModelPolicy()
    execution_policy: ExecutionPolicy = ExecutionPolicy()
    agents: Annotated[tuple[Agent, ...], BeforeValidator(as_list)] = ()
    workflow: WorkflowSection = WorkflowSection()
    context: Context = Context()
    checks: Checks = Checks()
    optimization: OptimizationSection = OptimizationSection()
    metadata: Any = None
    recursion: Annotated[Any, no_effect(_RECURSION)] = None
    remote_harness: Annotated[Any, no_effect("enabled provider agent_id region context_policy config")] = None
    observability: Annotated[Any, no_effect("events traces local exporters run_store config")] = None
    tool_discovery: Annotated[Any, no_effect("enabled trace_dir mode search rank judge activation mcp")] = None
    hooks: Annotated[Any, no_effect("enabled rules")] = None
    systemone: Annotated[Any, no_effect(_SYSTEMONE)] = None

    @field_validator("flavor", mode="before")
    @classmethod
    def _one_name_for_no_tool(cls, value: Any) -> Any:
        return "no_tool" if folded(value) in ("notool", "none", "model_only") else folded(value)

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > 1:
            raise ValueError(f"is {version}, and this release reads version 1. Upgrade superqode-opt.")
        return version

    @property
    def lead_agent(self) -> Agent:
        """The agent that a `single` workflow runs."""
        return self.agents[0] if self.agents else Agent()

    @property
    def running_agents(self) -> tuple[Agent, ...]:
        return self.agents if self.agents and self.workflow.mode != "single" else (self.lead_agent,)

    @property
    def warnings(self) -> tuple[str, ...]:
        keys = ", ".join(dict.fromkeys(self.unused_keys()))
        return (f"Harness {self.name}: these keys have no effect here: {keys}.",) if keys else ()


def load_spec(path: Path | None) -> Spec:
    """With no path, the defaults."""
    return Spec() if path is None else parse_spec(read_text(path, MAX_SPEC_BYTES), path)


def parse_spec(text: str, path: Path) -> Spec:
    """`path` names the spec in messages, and is where `inherits` starts from."""
    keys = _with_inherited(text, path, ())
    keys.setdefault("name", path.stem)
    if any(agent.get("tools") for agent in keys.get("agents", ())):
        keys.setdefault("flavor", "coding")
    return validate(Spec, keys, path, text)


def own_spec(text: str, path: Path) -> Spec:
    """What this one file says, without what it inherits. All its keys may stand under `harness`."""
    data = parse_yaml(text, path) or {}
    if isinstance(data, dict) and [fold(key) for key in data] == ["harness"]:
        (data,) = data.values()
    return validate(Spec, data, path, text)


def _with_inherited(text: str, path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    """Each file is validated alone, so that an error names the file that holds it."""
    spec = own_spec(text, path)
    keys = spec.model_dump(exclude_unset=True)
    if not (name := spec.inherits or spec.extends):
        return keys
    file = path.parent / name
    heirs = (*heirs, path.resolve())
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        if fold(name) not in _TEMPLATES:
            raise InputError.at(path, "inherits", f"there is no file {file}. Name a spec file, coding or no_tool.")
        return dict(_merged(_TEMPLATES[fold(name)], keys))
    if file.resolve() in heirs:
        raise InputError.at(path, "inherits", f"{name} leads back to this file. Remove one `inherits`.")
    if len(heirs) > MAX_ANCESTORS:
        raise InputError.at(path, "inherits", f"is over the limit of {MAX_ANCESTORS} levels. Merge some of the files.")
    inherited = _with_inherited(read_text(file, MAX_SPEC_BYTES), file, heirs)
    inherited.pop("name", None)  # Variants of one base are told apart by name.
    return dict(_merged(inherited, keys))


def _merged(parent: Any, child: Any) -> Any:
    if isinstance(parent, dict) and isinstance(child, dict):
        return parent | {key: _merged(parent.get(key), value) for key, value in child.items()}
    return child
