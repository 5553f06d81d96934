"""Asking a model for edits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from superqode_opt.artifacts.artifact import Artifact
from superqode_opt.artifacts.candidate import Candidate
from superqode_opt.artifacts.lines import BOM
from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, digest, read_text
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.search.replies import Suggestion, read_reply, read_rewrite
from superqode_opt.tasks.task import Task

SHOWN_CHARACTERS = 2000
_SHOWN_REJECTIONS = 12


@dataclass(frozen=True, slots=True)
class Failure:
    """A failed rollout, trimmed for the prompt."""

    prompt: str
    output: str
    reason: str
    trace: str = ""
    hints: tuple[str, ...] = ()
    score: float = 0.0

    @classmethod
    def of(cls, task: Task, outcome: Outcome) -> "Failure":
        parts = (trim(part, SHOWN_CHARACTERS) for part in (task.prompt, outcome.output, outcome.reason, outcome.trace))
        prompt, output, reason, trace = parts
        return cls(prompt, output, reason, trace, failed_hints(outcome), outcome.score)


@dataclass(frozen=True, slots=True)
class Rejection:
    change: str
    reason: str
    broke: Failure | None = None


def failed_hints(outcome: Outcome) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check.hint for check in outcome.checks if check.hint and not check.passed))


class PromptTemplate:
    """The built-in prompt or the user's. Either is tried out at once, so that a fault in it costs nothing."""

    def __init__(self, path: Path | None = None, *, rewrites: bool = False) -> None:
        self._path = path or Path("rewriter.md.j2" if rewrites else "proposer.md.j2")
        self.source = (
            read_text(path, MEGABYTE).removeprefix("\ufeff")
            if path
            else files(__package__).joinpath("templates", self._path.name).read_text(encoding="utf-8")
        )
        try:
            environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
            self._template = environment.from_string(self.source)
        except TemplateSyntaxError as error:
            raise InputError.at(self._path, f"line {error.lineno}", f"is not valid Jinja: {error.message}") from None
        sample = Failure("prompt", "output", "reason", "trace", ("hint",))
        self.render("a text.", "text", [sample], [Rejection("change", "reason", sample)])

    def render(
        self, brief: str, text: str, failures: Sequence[Failure], rejections: Sequence[Rejection], folder: str = ""
    ) -> str:
        try:
            return self._template.render(
                brief=brief,
                text=text.rstrip("\n"),
                folder=folder,
                failures=failures,
                rejections=rejections[-_SHOWN_REJECTIONS:],
                # Derived from the quoted texts, so none of them can hold it and close its own tag.
                tag=digest(text + folder, repr(failures))[:6],
                limit=SHOWN_CHARACTERS,
                max_edits=max(1, min(len(failures), 4)),
            )
        except (TemplateError, TypeError) as error:
            raise InputError.at(self._path, None, f"{error}. docs/search.md lists the template's variables.") from None


@dataclass(frozen=True)
class Proposer:
    artifact: Artifact
    model: MeteredModel
    template: PromptTemplate
    asked_for: dict[str, None] = field(default_factory=dict)
    """The files that its edits named, whether or not they may be edited."""

    def propose(
        self, version: Snapshot, failures: Sequence[Failure], rejections: Sequence[Rejection] = ()
    ) -> list[Suggestion]:
        """Raises ReplyError where the reply is cut off or holds no proposal."""
        shown = self.artifact.view(version.text)
        folder = self.artifact.view_folder(version, "\n".join(failure.trace for failure in failures))
        suggestions = read_reply(self._ask(shown, failures, rejections, folder), shown)
        self.asked_for.update(dict.fromkeys(each.change.file for each in suggestions))
        return suggestions

    def rewrite(self, parent: Candidate, failures: Sequence[Failure], rejections: Sequence[Rejection] = ()) -> str:
        """A whole new text, with the baseline's line ends and BOM. Raises ReplyError."""
        shown = self.artifact.view(parent.text)
        text = read_rewrite(self._ask(shown, failures, rejections), shown)
        if parent.baseline.text and not parent.baseline.text.endswith("\n"):
            text = text.removesuffix("\n")
        return BOM * parent.baseline.text.startswith(BOM) + text.replace("\n", parent.newline())

    def _ask(
        self, shown: str, failures: Sequence[Failure], rejections: Sequence[Rejection], folder: str = ""
    ) -> Transcript:
        return self.model.ask(self.template.render(self.artifact.brief, shown, failures, rejections, folder))
