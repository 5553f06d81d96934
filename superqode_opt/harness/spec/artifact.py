"""A harness spec as what is optimized. It is edited as text, so that its comments and its order survive."""

import json
import re
import textwrap
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import yaml

from superqode_opt.core.errors import CancelledError, FatalError, InputError
from superqode_opt.core.files import digest, read_text
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.policy import Policy
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.secrets import credentials_in
from superqode_opt.core.text import fold, one_line
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.runner import Grader, Readiness, Runner
from superqode_opt.harness.runtimes.tools import granted_tools
from superqode_opt.harness.spec.schema import MAX_SPEC_BYTES, Spec, WorkflowSection, own_spec, parse_spec
from superqode_opt.harness.spec.surfaces import Surfaces
from superqode_opt.skill.bounds import check_bounds
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import AnchorError, Change
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import MAIN, Snapshot, plain, split_lines
from superqode_opt.tasks.task import Task

_SECRET_KEY = re.compile(r"(?:api[_-]?key|token|secret|password|authorization)$", re.IGNORECASE)
_SHORTEST_KEY = 12
"""Local servers take placeholders such as `not-needed`."""

_COMMENT = re.compile(r"#.*\S|#")

_MORE_YAML = re.compile(r"\s*(- +)?[a-z_]+:(\s|$)|[ \t]+\S")
"""Unlike prose, more keys or list items may well be added at the end of the file."""

_MOST_IDLE = 4
"""Each open harness holds sockets."""

_TOOLS = granted_tools(Policy(allow_read=True, allow_write=True, allow_shell=True), None)


@dataclass(frozen=True, kw_only=True)
class SpecArtifact(Artifact):
    path: Path
    surfaces: Surfaces
    bounds: Bounds
    guidance: str = ""
    """The user's objective and evidence, for the proposer."""

    kind: ClassVar[str] = "harness"
    takes_evidence: ClassVar[bool] = True

    @property
    def spec(self) -> Spec:
        return self.surfaces.baseline

    @property
    def rules(self) -> tuple[str, ...]:
        """What may change, in the words that a proposer is given."""
        surfaces = self.surfaces
        bounds = self.bounds
        models = ", ".join(map(str, surfaces.models)) or "those that it names"
        return (
            "Keep it valid YAML, with its indentation, its comments and the order of its keys.",
            "You may reword system prompts, set temperature and reasoning, set workflow.mode (single, chain or "
            "parallel), add an agent with no more tools than the first, and take away tools, skills or permissions.",
            f"An agent's `model` may be one of: {models}.",
            f"You may also change: {', '.join(surfaces.editable) or 'nothing else'}.",
            f"The tools that exist are {', '.join(_TOOLS)}. A tool works only where execution_policy allows it.",
            "Any other new tool, permission, command, file, model or endpoint is refused, and so is any change to "
            f"{', '.join(('optimization', 'inherits', *surfaces.protected))}.",
            f"All edits together may touch {bounds.max_edits} places, add or remove {bounds.max_changed_lines} lines "
            f"and add {bounds.max_growth:,} bytes, at most.",
        )

    @property
    def brief(self) -> str:
        opening = (
            "a harness spec: YAML that sets the system prompt, models, tools and workflow that a task is run with. "
            "A sentence that you `append` goes to the end of the first agent's system prompt."
        )
        return "\n\n".join(filter(None, (opening, "\n".join(f"- {rule}" for rule in self.rules), self.guidance)))

    def apply(self, candidate: Candidate, change: Change) -> Candidate:
        if change.file not in (MAIN, self.file_name):
            raise AnchorError("only the spec itself may change")
        change = replace(change, file=MAIN)
        is_prose = change.text.strip() and not _MORE_YAML.match(change.text.lstrip("\n"))
        if change.op == "append" and change.line is None and is_prose:
            change = into_system_prompt(candidate.text, change)
        return super().apply(candidate, change)

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        text = self.version(version).text
        if text == self.text:
            return ()
        if oversize := check_bounds(self.snapshot, Snapshot(text), self.bounds):
            return tuple(violation.message for violation in oversize)
        try:
            return tuple(dict.fromkeys(self._objections(text)))
        except InputError as error:
            return (f"The candidate is not a valid spec: {str(error).replace(str(self.path), self.file_name)}",)

    def _objections(self, text: str) -> Iterator[str]:
        if _parent_named_in(text, self.path) != _parent_named_in(self.text, self.path):
            yield "The candidate changes inherits, which only a person may change."  # And that file is never opened.
            return
        spec = parse_spec(text, self.path)
        if forbidden := list(self.surfaces.objections(spec)):
            yield from forbidden  # Building it would read the files that it names.
            return
        if lost := [comment for comment in comments(self.text) if comment not in text]:
            yield f"The candidate drops a comment. Keep it: {one_line(lost[0], 80)}"
        yield from build_harness(spec, self.surfaces.options).blockers


def load_spec_artifact(
    path: Path, options: HarnessOptions, bounds: Bounds, unreadable: tuple[Path, ...] = ()
) -> SpecArtifact:
    text = read_text(path, MAX_SPEC_BYTES)
    spec = parse_spec(text, path)
    refuse_secrets(spec, path)
    return SpecArtifact(
        name=spec.name, path=path, text=text, surfaces=Surfaces.of(spec, path, options, unreadable), bounds=bounds
    )


def _parent_named_in(text: str, path: Path) -> str | None:
    own = own_spec(text, path)
    return own.inherits or own.extends


def refuse_secrets(spec: Spec, path: Path) -> None:
    if place := next(_secrets(spec.model_dump(mode="json", exclude_unset=True), ""), None):
        problem = "holds a credential, which would be copied with the spec. Move it to an environment variable."
        raise InputError.at(path, place, problem)


def _secrets(value: object, place: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, f"{place}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, place)
    elif isinstance(value, str) and not place.endswith(("system_prompt", "description")):
        named = _SECRET_KEY.search(place) and len(value) >= _SHORTEST_KEY and not value.startswith("$")
        if named or credentials_in(value):
            yield place


def comments(text: str) -> list[str]:
    """Of valid YAML. A `#` inside a value starts none."""
    text = plain(text)
    found = []
    at = 0
    for token in yaml.scan(text, Loader=yaml.SafeLoader):
        start = token.start_mark.index
        end = token.end_mark.index
        found += _COMMENT.findall(text, at, max(at, start))
        if getattr(token, "style", None) in ("|", ">"):
            found += _COMMENT.findall(text[start:end].partition("\n")[0])
        at = max(at, end)
    return found


def into_system_prompt(text: str, change: Change) -> Change:
    """The change that adds an appended text to the lead agent's system prompt. Raises AnchorError."""
    added = plain(change.text).strip("\n")
    lines = split_lines(plain(text))
    agent = _lead_agent(plain(text))
    key, prompt = _entry(agent, "system_prompt")

    def after(at: int, block: str, margin: int) -> Change:
        return replace(change, op="insert_after", anchor=lines[at], line=at, text=textwrap.indent(block, " " * margin))

    if key is None or not isinstance(prompt, yaml.ScalarNode):
        first_key, first_value = agent.value[0]
        if key or agent.flow_style or not isinstance(first_value, yaml.ScalarNode) or first_value.style in ("|", ">"):
            raise AnchorError("the lead agent has no system_prompt to add it to")
        block = f"system_prompt: |-\n{textwrap.indent(added, '  ')}"
        return after(first_value.end_mark.line, block, first_key.start_mark.column)
    first = prompt.start_mark.line
    last = prompt.end_mark.line
    if prompt.style in ("|", ">"):
        filled = [at for at in range(first + 1, last + bool(prompt.end_mark.column)) if lines[at].strip()]
        if not filled:
            raise AnchorError("the system prompt is an empty block")
        return after(filled[-1], added, len(lines[filled[0]]) - len(lines[filled[0]].lstrip()))
    head = lines[first][: prompt.start_mark.column]
    tail = lines[last][prompt.end_mark.column :].rstrip("\n")
    whole = f"{prompt.value}\n{added}".strip()
    if agent.flow_style:
        written = f"{head}{json.dumps(whole, ensure_ascii=False)}{tail}"
    else:
        written = f"{head.rstrip() or head} |-{tail}\n{textwrap.indent(whole, ' ' * (key.start_mark.column + 2))}"
    return replace(change, op="replace", anchor="".join(lines[first : last + 1]), line=first, text=written)


def _lead_agent(text: str) -> yaml.MappingNode:
    try:
        document = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.YAMLError:
        raise AnchorError("the text is not valid YAML") from None
    agents = _entry(_entry(document, "harness")[1] or document, "agents")[1]
    agent = agents.value[0] if isinstance(agents, yaml.SequenceNode) and agents.value else agents
    if not isinstance(agent, yaml.MappingNode) or not agent.value:
        raise AnchorError("this file has no agent whose system_prompt could take it")
    return agent


def _entry(node: yaml.Node | None, name: str) -> tuple[yaml.Node | None, yaml.Node | None]:
    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return next(((key, value) for key, value in entries if fold(str(key.value)) == name), (None, None))


class SpecRunner(Runner):
    """A Runner whose snapshot is a whole spec. `path` is where the spec's `inherits` starts from."""

    def __init__(
        self, path: Path, baseline_text: str, options: HarnessOptions, bounded: bool = False, tasks: Sequence[Task] = ()
    ) -> None:
        self._path = path
        self._baseline_text = baseline_text
        self._options = options
        self._bounded = bounded
        self.harness_for = lru_cache(maxsize=16)(self._build)
        self._open: dict[str, Harness] = {}
        self._users: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._closed = False
        self.baseline = build_harness(parse_spec(baseline_text, path), options, bounded=bounded, tasks=tasks)

    @property
    def fingerprint(self) -> str:
        """A candidate may set any agent running, so the skills of them all count."""
        spec = parse_spec(self._baseline_text, self._path)
        chained = spec.model_copy(update={"workflow": WorkflowSection(mode="chain")})
        everyone = build_harness(chained, self._options, bounded=self._bounded)
        dumped = spec.model_dump_json(exclude={"optimization": {"edit"}})
        return digest(dumped, self.baseline.fingerprint, everyone.fingerprint)

    def readiness(self, snapshot: Snapshot) -> Readiness:
        return self.baseline.readiness(Snapshot())

    def is_rerouted(self, text: str) -> bool:
        """Whether that version runs on another runtime or model than the baseline."""
        return self._routing(text) != self._routing(self._baseline_text)

    def open(self) -> None:
        self._closed = False
        with self._using(self._baseline_text):
            pass

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        text = snapshot.text
        try:
            with self._using(text) as harness:
                return harness.roll_out(Snapshot(), task)
        except (InputError, FatalError) as error:
            # A model that only this candidate uses may lack its key or its server. That must not end the run.
            if not self.is_rerouted(text):
                raise
            return Rollout.failed(error)

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        return self.harness_for(snapshot.text).grade(Snapshot(), task, rollout)

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        return self.harness_for(snapshot.text).grader(Snapshot(), task)

    def rollout_key(self, snapshot: Snapshot, task: Task) -> str:
        return self.harness_for(snapshot.text).rollout_key(Snapshot(), task)

    @property
    def runs_project_code(self) -> bool:
        return self.baseline.runs_project_code

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote | None:
        return self.harness_for(snapshot.text).quote(Snapshot(), task)

    def close(self) -> None:
        with self._lock:
            harnesses = self._open
            self._open = {}
            self._closed = True
        for harness in harnesses.values():
            harness.close()

    def _build(self, text: str) -> Harness:
        """A candidate may change the model, and never the judge or the played user."""
        baseline = self.baseline
        if text == self._baseline_text:
            return baseline
        spec = parse_spec(text, self._path)
        return build_harness(spec, self._options, bounded=self._bounded, judge=baseline.judge, player=baseline.player)

    def _routing(self, text: str) -> object:
        spec = parse_spec(text, self._path)
        return spec.runtime, spec.model_policy, {agent.model for agent in spec.running_agents}

    @contextmanager
    def _using(self, text: str) -> Iterator[Harness]:
        with self._lock:
            if self._closed:
                raise CancelledError("The run was stopped.")
            if (harness := self._open.pop(text, None)) is None:
                harness = self.harness_for(text)
                harness.open()
            for idle in [other for other in self._open if not self._users[other]][:-_MOST_IDLE]:
                if runtime := self._open.pop(idle).runtime:
                    runtime.close()  # Closing the whole harness would end the other harnesses' processes too.
            self._open[text] = harness
            self._users[text] += 1
        try:
            yield harness
        finally:
            with self._lock:
                self._users[text] -= 1
