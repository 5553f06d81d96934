"""`report.html`: one file that loads nothing, and runs no script or style but its own."""

import hashlib
from base64 import b64encode
from collections import Counter
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from superqode_opt.core.text import listing, one_line, plural, printable
from superqode_opt.reports import wording
from superqode_opt.reports.charts import lineage, score_plot
from superqode_opt.reports.collisions import TriggersReport
from superqode_opt.reports.edit_context import diff_lines, edits_in_context
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import Side, TaskRow


def render_page(run: RunRecord) -> str:
    style, script = _asset("report.css"), _asset("report.js")
    return (
        _environment()
        .get_template("report.html.j2")
        .render(
            run=run,
            say=wording,
            style=Markup(style),
            script=Markup(script),
            policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
            "base-uri 'none'; form-action 'none'",
            edits=() if run.scores else edits_in_context(run),
            rewrite=diff_lines(run.diff) if run.scores else (),
            blocked_lines=diff_lines(run.offer.diff) if run.offer else (),
            plot=score_plot(run.candidates, run.scale),
            lineage=lineage(run.candidates),
            changes=Counter(row.change for row in run.tasks),
            tasks=[_task(row) for row in wording.by_concern(run.tasks)],
        )
    )


def render_matrix(report: TriggersReport) -> str:
    """The page of `skills triggers`, which has no script."""
    style = _asset("report.css") + _asset("triggers.css")
    policy = f"default-src 'none'; style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    template = _environment().get_template("triggers.html.j2")
    return template.render(report=report, style=Markup(style), policy=policy, listing=listing, one_line=one_line)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "templates/page"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plural": plural}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / "page" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _task(row: TaskRow) -> dict[str, Any]:
    """Tasks travel as data, and the script draws only those on show."""
    return {
        "id": printable(row.id),
        "split": row.split,
        "change": row.change,
        "label": wording.CHANGES[row.change],
        "prompt": printable(row.prompt),
        "before": _side(row.before),
        "after": _side(row.after),
    }


def _side(side: Side) -> dict[str, str]:
    rate = f", {wording.percent(side.pass_rate)} of samples passed" if 0 < side.pass_rate < 1 else ""
    return {
        "status": "" if side.remark else side.status,
        "label": side.standing + rate,
        "reason": printable(side.reason),
        "output": printable(side.output),
    }
