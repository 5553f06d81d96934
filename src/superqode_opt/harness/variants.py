"""Several harnesses behind one runner, so that they share a budget and a gate."""

from collections.abc import Mapping
from dataclasses import dataclass

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Quote
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.runner import Readiness
from superqode_opt.tasks.task import Task


@dataclass(frozen=True)
class Variant:
    harness: Harness
    skill_text: str = ""


@dataclass(frozen=True)
class Variants:
    """A Runner whose `text` is a variant's name."""

    by_name: Mapping[str, Variant]

    @property
    def readiness(self) -> Readiness:
        each = [variant.harness.readiness for variant in self.by_name.values()]
        warnings = tuple(text for one in each for text in one.warnings)
        return Readiness(warnings, tuple(text for one in each for text in one.blockers), each[0].judge)

    @property
    def fingerprint(self) -> str:
        return digest(*(part for v in self.by_name.values() for part in (v.harness.fingerprint, v.skill_text)))

    def open(self) -> None:
        for variant in self.by_name.values():
            variant.harness.open()

    def run(self, text: str, task: Task) -> Outcome:
        variant = self.by_name[text]
        return variant.harness.run(variant.skill_text, task)

    def quote(self, text: str, task: Task) -> Quote | None:
        variant = self.by_name[text]
        return variant.harness.quote(variant.skill_text, task)

    def close(self) -> None:
        for variant in self.by_name.values():
            variant.harness.close()
