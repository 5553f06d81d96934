"""What `skills triggers` reports. Its fields are the keys of `--json`, and its counts are of rollouts."""

from collections import Counter
from dataclasses import dataclass, field

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.views.blocks import NOTHING_RAN, Action, Blocks, Heading, Items, Notice, Table, Text
from superqode_opt.views.wording import not_measured, spent

_MATRIX_SKILLS = 24
_LISTED_PAIRS = 10


@dataclass(frozen=True, slots=True)
class SkillLoads:
    name: str
    path: str
    tokens: int
    """Of its description, which the agent is sent with every request. An estimate."""
    queries: int
    """That want it."""
    hits: int = 0
    lost: int = 0
    """It was wanted, and the agent loaded another skill or none."""
    taken: int = 0
    """It was loaded, and not wanted."""


@dataclass(frozen=True, slots=True)
class Mixup:
    wanted: str | None
    """None for a near miss."""
    loaded: str | None
    queries: tuple[str, ...]
    rollouts: int

    @property
    def summary(self) -> str:
        times = plural(self.rollouts, "time")
        if self.wanted is None:
            return f"{self.loaded} loaded on a near miss, {times}"
        return f"{self.wanted} was wanted and {self.loaded or 'no skill'} loaded, {times}"


@dataclass(frozen=True, slots=True)
class Duplicate:
    name: str
    paths: tuple[str, ...]
    """The first is the one that is installed."""


@dataclass(frozen=True)
class Matrix:
    """Who was wanted against who loaded. A large library shows its most confused skills, and sums up the others."""

    rows: list[str | None]
    columns: list[str | None]
    counts: Counter[tuple[str | None, str | None]]
    """None is no skill, and "" the skills that are not shown."""
    left_out: int

    def shade(self, wanted: str | None, loaded: str | None) -> int:
        """From 0 to 4, by its share of the row."""
        total = sum(self.counts[wanted, each] for each in self.columns)
        return -(-4 * self.counts[wanted, loaded] // total) if total else 0


@dataclass(frozen=True, kw_only=True)
class TriggersReport:
    schema_version: int = 1
    live: bool = False
    skills: tuple[SkillLoads, ...]
    description_tokens: int
    duplicates: tuple[Duplicate, ...]
    without_queries: tuple[str, ...]
    plan: Plan | None = None
    """None where there is no query to run or to draft."""
    drafted: tuple[str, ...] = ()
    """The trigger sets that a model wrote in this run."""
    right: int = 0
    collisions: tuple[Mixup, ...] = ()
    """One skill was wanted and another loaded. The worst come first."""
    misses: tuple[Mixup, ...] = ()
    false_loads: tuple[Mixup, ...] = ()
    errors: dict[str, str] = field(default_factory=dict)
    """For each query that could not be measured, the reason."""
    undescribed: tuple[str, ...] = ()
    """The skills whose descriptions the agent never showed to its model."""
    undescribed_because: str = ""
    total_rollouts: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    page: str | None = None
    next_command: str | None = None

    @property
    def mixups(self) -> list[Mixup]:
        return sorted((*self.collisions, *self.false_loads, *self.misses), key=lambda each: -each.rollouts)

    @property
    def summary(self) -> str:
        stolen = sum(each.rollouts for each in self.collisions)
        missed = sum(each.rollouts for each in self.misses)
        false = sum(each.rollouts for each in self.false_loads)
        return (
            f"{self.right:,} of {plural(self.right + stolen + missed + false, 'choice')} were right: {stolen:,} went "
            f"to another skill, {missed:,} to none, and {false:,} loaded a skill on its near miss."
        )

    @property
    def unseen(self) -> str:
        return (
            f"The model never saw the descriptions of {listing(self.undescribed)}, so their wording is not at fault. "
            f"{self.undescribed_because}"
        )

    @property
    def size(self) -> str:
        tokens = plural(self.description_tokens, "token")
        return f"The descriptions of {plural(len(self.skills), 'skill')} add about {tokens} to every request."

    @property
    def worst_first(self) -> list[SkillLoads]:
        return sorted(self.skills, key=lambda row: (-row.lost - row.taken, -row.tokens))

    @property
    def matrix(self) -> Matrix:
        measured = {row.name: row.hits for row in self.worst_first if row.hits or row.lost or row.taken}
        # Both sides of the worst pairs come first, or their cells would not be there.
        in_pairs = [name for each in self.collisions for name in (each.wanted, each.loaded) if name]
        names = sorted(list(dict.fromkeys([*in_pairs, *measured]))[:_MATRIX_SKILLS], key=str.casefold)
        sides = [*names, "", None]

        counts: Counter[tuple[str | None, str | None]] = Counter()
        for name in names:
            counts[name, name] = measured.get(name, 0)
        counts[None, None] = self.right - sum(measured.values())
        for each in self.mixups:
            wanted = each.wanted if each.wanted in sides else ""
            loaded = each.loaded if each.loaded in sides else ""
            counts[wanted, loaded] += each.rollouts
        rows = [row for row in sides if any(counts[row, column] for column in sides)]
        if not any(counts[row, ""] for row in sides):
            sides.remove("")
        return Matrix(rows, sides, counts, len(measured.keys() - set(names)))

    @property
    def exit_code(self) -> int:
        return 1 if self.errors else 0


def triggers_view(report: TriggersReport) -> Blocks:
    for each in report.duplicates:
        yield Notice(
            f"{len(each.paths)} skills are named {each.name}: {listing(each.paths)}. Only the first is installed."
        )
    headings = ["skill", "tokens", "queries"]
    if report.live:
        headings += ["loaded", "lost", "wrongly loaded"]
    rows = []
    for row in report.worst_first:
        counts = map(str, (row.tokens, row.queries, row.hits, row.lost, row.taken))
        rows.append([one_line(row.name, 40), *counts][: len(headings)])
    yield Table(headings, rows, most=30)
    yield Text(report.size)
    if report.live:
        yield from _choices(report)
    yield Text(report.page or "", "The page")
    if not report.live:
        yield NOTHING_RAN


def _choices(report: TriggersReport) -> Blocks:
    mixups = report.mixups
    for each in mixups[:_LISTED_PAIRS]:
        yield Heading(each.summary)
        yield Items([one_line(query, 200) for query in each.queries[:3]])
    if len(mixups) > _LISTED_PAIRS:
        yield Text(f"... and {plural(len(mixups) - _LISTED_PAIRS, 'more pair')}.")
    yield Text(report.summary)
    if report.undescribed:
        yield Notice(report.unseen)
    yield not_measured(report.errors)
    yield Text(listing(report.without_queries), "no trigger set", "doubtful")
    if report.drafted:
        yield Text(f"A model wrote these trigger sets. Read them: {listing(report.drafted)}.")
    if report.next_command:
        yield Action("To tune the worst of them together", report.next_command)
    yield spent(plural(report.total_rollouts, "rollout"), report.usage, report.plan)
