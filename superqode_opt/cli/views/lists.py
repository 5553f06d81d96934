"""Lists of skills and of runs."""

from collections.abc import Sequence

from superqode_opt.cli.output import print_json, print_table, say
from superqode_opt.core.text import one_line
from superqode_opt.jobs.listing import RunRow, SkillRow


def show_skills(rows: Sequence[SkillRow], as_json: bool) -> None:
    if as_json:
        print_json({"skills": rows})
    elif rows:
        print_table(["skill", "path"], [[one_line(row.name, 40), row.path] for row in rows])
    else:
        say("No skills found. Put one in .agents/skills/NAME/SKILL.md, or give --root.")


def show_runs(rows: Sequence[RunRow], as_json: bool) -> None:
    if as_json:
        print_json({"runs": rows})
    elif rows:
        table = [
            [row.name, row.advice or "", row.verdict, row.scores(" to ") + (", adopted" if row.adopted else "")]
            for row in rows
        ]
        print_table(["run", "advice", "verdict", "score"], table, coloured=1)
    else:
        say("No runs yet. `superqode-opt skills optimize` makes one.")
