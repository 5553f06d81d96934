"""`report.html`: one file that loads nothing, and runs no script or style but its own."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from superqode_opt.core.files import digest
from superqode_opt.core.text import listing, one_line, plural, printable
from superqode_opt.runs.record import RunRecord
from superqode_opt.views import charts, task_counts, wording
from superqode_opt.views.collisions import TriggersReport
from superqode_opt.views.coverage import CoverageReport
from superqode_opt.views.edit_context import diff_files, edits_by_file
from superqode_opt.views.edit_evidence import evidence_for
from superqode_opt.views.next_step import next_step
from superqode_opt.views.page_data import tasks_data


def render_page(record: RunRecord) -> str:
    style, script = _asset("report.css") + _asset("passages.css"), _asset("report.js")
    template = _environment().get_template("report.html.j2")
    run, other = record.advised(), record.unadvised()
    at_stake = [row for row in other.tasks if row.change not in ("still_passing", "still_failing")] if other else []
    return template.render(
        record=record,
        run=run,
        other=other,
        step=next_step(record),
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        files=() if run.scores else edits_by_file(run),
        evidence={edit.number: evidence_for(run, edit) for edit in run.edits if not run.scores},
        names=task_counts.task_names([*(other.tasks if other else ()), *run.tasks]),
        data={
            "key": digest(record.name, record.created.isoformat(), run.diff),
            "labels": wording.CHANGES,
            "meanings": task_counts.MEANINGS,
            "task": tasks_data(run.tasks, run.edits),
            "other": tasks_data(at_stake),
        },
    )


def render_coverage(report: CoverageReport) -> str:
    style = _asset("report.css") + _asset("passages.css")
    policy = f"default-src 'none'; style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    template = _environment().get_template("coverage.html.j2")
    return template.render(report=report, passages=report.passages, say=wording, style=Markup(style), policy=policy)


def render_matrix(report: TriggersReport) -> str:
    """The page of `skills triggers`, which has no script."""
    style = _asset("report.css") + _asset("triggers.css")
    policy = f"default-src 'none'; style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    template = _environment().get_template("triggers.html.j2")
    return template.render(report=report, style=Markup(style), policy=policy, listing=listing, one_line=one_line)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "templates/page"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"plural": plural, "one_line": one_line}
    environment.globals |= {"say": wording, "counts": task_counts, "charts": charts, "diff_files": diff_files}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / "page" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
