"""A harness spec as an artifact. It is edited as text, so its comments and the order of its keys survive."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_text
from superqode_opt.core.policy import Policy
from superqode_opt.core.text import one_line
from superqode_opt.harness.harness import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.runtimes.tools import granted_tools
from superqode_opt.harness.spec.loading import MAX_SPEC_BYTES, own_spec, parse_spec
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.harness.spec.secrets import refuse_secrets
from superqode_opt.harness.spec.surfaces import Surfaces
from superqode_opt.harness.spec.text import comments, into_system_prompt, is_prose
from superqode_opt.skill.bounds import check_bounds
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import AnchorError, Change
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import MAIN, Snapshot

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
        surfaces, bounds = self.surfaces, self.bounds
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
        if change.op == "append" and change.line is None and change.text.strip() and is_prose(change.text):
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
