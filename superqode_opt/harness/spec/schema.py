"""The keys of a harness spec: SuperQode's `harness.yaml`, with a few more under `config`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator

from superqode_opt.harness.spec.sections import (
    Lowercase,
    Names,
    OpenSection,
    Section,
    Unused,
    as_list,
    folded,
    no_effect,
)

Flavor = Literal["no_tool", "coding", "decision"]
_Input = Annotated[Literal["text", "image", "pdf"], BeforeValidator(folded)]
Mode = Literal["single", "chain", "parallel", "router", "orchestrator", "evaluator_optimizer"]
_OWN_HEADER = re.compile(r"authorization|(x-)?api-key|host|content-.*|transfer-encoding", re.IGNORECASE)
_ROUTING_HEADER = re.compile(r"host|url|base|target|config", re.IGNORECASE)


def _not_given(value: object) -> bool:
    """A stored run's fingerprint holds the dumped spec, so a newer key is dumped only where it is used."""
    return value is None


class ServerSpec(OpenSection):
    """An MCP server, as agents' own configs write one."""

    command: str | None = None
    args: Names = ()
    env: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    type: Lowercase = "stdio"


class RuntimeConfig(OpenSection):
    command: tuple[str, ...] = ()
    mcp_servers: dict[str, ServerSpec] | tuple[str, ...] | None = Field(default=None, exclude_if=_not_given)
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
    cache_read: float | None = Field(default=None, ge=0, exclude_if=_not_given)
    cache_write: float | None = Field(default=None, ge=0, exclude_if=_not_given)


class ModelConfig(OpenSection):
    provider: Lowercase | None = None
    base_url: str | None = None
    api: Annotated[Literal["responses", "chat"] | None, BeforeValidator(folded)] = Field(
        default=None, exclude_if=_not_given
    )
    inputs: Annotated[tuple[_Input, ...], BeforeValidator(as_list)] | None = Field(default=None, exclude_if=_not_given)
    max_tokens: PositiveInt | None = None
    price: PriceSpec | None = None
    max_iterations: PositiveInt | None = None
    max_rollout_cost: PositiveFloat | None = Field(default=None, exclude_if=_not_given)
    service_tier: Lowercase | None = Field(default=None, exclude_if=_not_given)
    headers: dict[str, str] | None = Field(default=None, exclude_if=_not_given)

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
    def warnings(self) -> tuple[str, ...]:
        keys = ", ".join(dict.fromkeys(self.unused_keys()))
        return (f"Harness {self.name}: these keys have no effect here: {keys}.",) if keys else ()
