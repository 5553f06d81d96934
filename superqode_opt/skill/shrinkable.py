"""A skill under the bounds of a shrink, since the usual ones forbid a large cut."""

from dataclasses import dataclass, field

from superqode_opt.skill.bounds import lasting_violations
from superqode_opt.skill.showing import TokenCount
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot


@dataclass(frozen=True)
class Shrinkable(Skill):
    """Any amount may go. The frontmatter, keep blocks and links stay whole, and it may not grow."""

    count: TokenCount = field(default_factory=TokenCount)

    @classmethod
    def of(cls, skill: Skill, count: TokenCount) -> "Shrinkable":
        return cls(
            **{name: getattr(skill, name) for name in Skill.__dataclass_fields__ if name in vars(skill)}, count=count
        )

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        version = self.version(version)
        found = [each.message for each in lasting_violations(self.snapshot, version)]
        if self.count.of(version) > self.count.of(self.snapshot):
            found.append("The candidate takes more tokens than the baseline.")
        return tuple(found)
