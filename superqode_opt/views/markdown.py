"""Markdown reports. Whatever a user or a model wrote goes through a filter that keeps it text."""

import re
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from superqode_opt.core.text import listing, one_line, plural, printable, trim
from superqode_opt.views import task_counts, wording
from superqode_opt.views.edit_evidence import evidence_for
from superqode_opt.views.next_step import next_step

_SPECIAL = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+.)])(?= |-|$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def inline(text: object, limit: int = 600) -> str:
    """Safe inside a sentence or a table cell."""
    escaped = _SPECIAL.sub(lambda match: "\\" + match[0], printable(one_line(str(text), limit))).translate(_ENTITIES)
    return _LIST_MARK.sub(r"\1\\\2", escaped)


def block(text: str, language: str = "") -> str:
    """A fence longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    body = printable(text).rstrip("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def names(task_ids: Sequence[str], limit: int = 20) -> str:
    return listing([inline(task_id) for task_id in task_ids], limit) or "none"


def render_markdown(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"inline": inline, "block": block, "names": names, "plural": plural, "trimmed": trim}
    environment.globals |= {"counts": task_counts, "next_step": next_step, "evidence_for": evidence_for}
    return environment.get_template(template).render(say=wording, **values)
