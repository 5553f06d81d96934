"""Improve an agent skill with small edits, and prove whether it helped.

The names here, in `superqode_opt.engines` and in `superqode_opt.plugins` are the public API: see docs/python.md.
"""

# ruff: noqa: F405 (the functions come by the star)

from typing import TYPE_CHECKING

__all__ = [
    "Adoption",
    "ChangesReport",
    "CheckReport",
    "Commented",
    "CoverageReport",
    "Drafted",
    "EvalReport",
    "ImportReport",
    "InputError",
    "Plan",
    "Progress",
    "RefusedError",
    "RunRecord",
    "SuperqodeOptError",
    "TriggersReport",
    "adopt",
    "check",
    "check_changed",
    "comment",
    "coverage",
    "draft_tasks",
    "evaluate",
    "import_tasks",
    "load_run",
    "optimize_skill",
    "overrule",
    "revise",
    "rollback",
    "shrink_skill",
    "triggers",
]

if TYPE_CHECKING:
    from superqode_opt.api import *  # noqa: F403
    from superqode_opt.core.errors import InputError, RefusedError, SuperqodeOptError
    from superqode_opt.core.progress import Plan, Progress
    from superqode_opt.extras.logs.job import ImportReport
    from superqode_opt.jobs.comment import Commented
    from superqode_opt.jobs.starting.draft import Drafted
    from superqode_opt.runs.adoption import Adoption
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.views.check import ChangesReport, CheckReport
    from superqode_opt.views.collisions import TriggersReport
    from superqode_opt.views.coverage import CoverageReport
    from superqode_opt.views.evaluation import EvalReport
else:
    # Every command imports this package, and `--help` must not wait for the rest.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return version("superqode-opt")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(".core.errors" if name.endswith("Error") else ".api", __name__), name)

    def __dir__() -> list[str]:
        return __all__
