"""The limits on a candidate. They are apart from their checks, so that `--help` can show them and start fast."""

from dataclasses import dataclass, fields

from superqode_opt.core.settings import setting


@dataclass(frozen=True)
class Bounds:
    max_edits: int = 8
    max_changed_lines: int = 40
    max_growth: int = 4000
    max_bytes: int = 50_000
    max_removed_share: float = 0.5


@dataclass(frozen=True, kw_only=True)
class BoundsOptions:
    """None keeps the default."""

    max_edits: int | None = setting(None, "Most hunks in the diff.", shown=Bounds.max_edits, least=0, section="Bounds")
    max_changed_lines: int | None = setting(
        None, "Most lines added plus removed.", shown=Bounds.max_changed_lines, least=0, section="Bounds"
    )
    max_growth: int | None = setting(None, "Most bytes added.", shown=Bounds.max_growth, least=0, section="Bounds")
    max_bytes: int | None = setting(None, "Most bytes in all.", shown=Bounds.max_bytes, least=0, section="Bounds")
    max_removed_share: float | None = setting(
        None,
        "Most of the body removed.",
        shown=Bounds.max_removed_share,
        metavar="SHARE",
        most=1,
        least=0,
        section="Bounds",
    )

    @property
    def given_bounds(self) -> dict[str, int]:
        return {field.name: value for field in fields(Bounds) if (value := getattr(self, field.name)) is not None}

    @property
    def bounds(self) -> Bounds:
        return Bounds(**self.given_bounds)
