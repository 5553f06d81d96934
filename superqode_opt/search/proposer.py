"""Asking a model for edits."""

from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, digest, read_plain
from superqode_opt.core.transcript import Transcript
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.search.briefing import Attempt, Briefing, Case
from superqode_opt.search.replies import Proposal, read_reply, read_rewrite
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import BOM

_MOST_EDITS = 6


class PromptTemplate:
    """The built-in prompt or the user's. Either is tried out at once, so that a fault in it costs nothing."""

    def __init__(self, path: Path | None = None, *, rewrites: bool = False) -> None:
        self._path = path or Path("rewriter.md.j2" if rewrites else "proposer.md.j2")
        self.source = (
            read_plain(path, MEGABYTE)
            if path
            else files(__package__).joinpath("templates", self._path.name).read_text(encoding="utf-8")
        )
        try:
            environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
            self._template = environment.from_string(self.source)
        except TemplateSyntaxError as error:
            raise InputError.at(self._path, f"line {error.lineno}", f"is not valid Jinja: {error.message}") from None
        case = Case("prompt", "output", "reason", "trace", ("hint",), 0.0, "expected", broken=True)
        attempt = Attempt("change", "reason", (case,))
        self.render("a text.", "text", Briefing([case], [case], [case], [attempt], [attempt]), "folder", "tools")

    def render(self, brief: str, text: str, briefing: Briefing, folder: str = "", tools: str = "") -> str:
        try:
            return self._template.render(
                brief=brief,
                text=text.rstrip("\n"),
                folder=folder,
                tools=tools,
                # Derived from the quoted texts, so none of them can hold it and close its own tag.
                tag=digest(text, folder, repr(briefing))[:6],
                max_edits=max(1, min(len(briefing.failures), _MOST_EDITS)),
                **vars(briefing),
            )
        except (TemplateError, TypeError) as error:
            raise InputError.at(self._path, None, f"{error}. docs/search.md lists the template's variables.") from None


@dataclass(frozen=True)
class Proposer:
    artifact: Artifact
    model: MeteredModel
    template: PromptTemplate
    tools: str = ""
    """What the agent can do, in a sentence."""
    asked_for: dict[str, None] = field(default_factory=dict)
    """The files that its edits named, whether or not they may be edited."""

    def propose(self, parent: Candidate, briefing: Briefing) -> Proposal:
        """Raises ReplyError where the reply is cut off or holds no proposal."""
        shown = self.artifact.view(parent.text)
        folder = self.artifact.view_folder(parent.snapshot, "\n".join(case.trace for case in briefing.failures))
        proposal = read_reply(self._ask(parent, shown, briefing, folder), shown)
        self.asked_for.update(dict.fromkeys(each.change.file for each in proposal.suggestions))
        return proposal

    def rewrite(self, parent: Candidate, briefing: Briefing) -> str:
        """A whole new text, with the baseline's line ends and BOM. Raises ReplyError."""
        shown, baseline = self.artifact.view(parent.text), parent.baseline.text
        text = read_rewrite(self._ask(parent, shown, briefing), shown)
        if baseline and not baseline.endswith("\n"):
            text = text.removesuffix("\n")
        return (BOM if baseline.startswith(BOM) else "") + text.replace("\n", parent.newline())

    def _ask(self, parent: Candidate, shown: str, briefing: Briefing, folder: str = "") -> Transcript:
        brief = self.artifact.brief + self.artifact.room_left(parent.snapshot)
        return self.model.ask(self.template.render(brief, shown, briefing, folder, self.tools))
