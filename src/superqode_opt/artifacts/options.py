"""The limits on a candidate. They are apart from their checks, so that `--help` can show them and start fast."""

from dataclasses import dataclass, fields

from superqode_opt.core.command_line import flag_of
from superqode_opt.core.errors import InputError


@dataclass(frozen=True)
class Bounds:
    max_edits: int = 8
    max_changed_lines: int = 40
    max_growth: int = 4000
    max_bytes: int = 50_000
    max_removed_share: float = 0.5

    def __post_init__(self) -> None:
        for rule, limit in vars(self).items():
            if not limit >= 0:
                raise InputError(f"{flag_of(rule)} is {limit}. Give 0 or more.")
        if self.max_removed_share > 1:
            raise InputError(f"--max-removed-share is {self.max_removed_share:g}. Give a share from 0 to 1.")


@dataclass(frozen=True, kw_only=True)
class BoundsOptions:
    """None keeps the default."""

    max_edits: int | None = None
    max_changed_lines: int | None = None
    max_growth: int | None = None
    max_bytes: int | None = None
    max_removed_share: float | None = None

    @property
    def given_bounds(self) -> dict[str, int]:
        return {field.name: value for field in fields(Bounds) if (value := getattr(self, field.name)) is not None}

    @property
    def bounds(self) -> Bounds:
        return Bounds(**self.given_bounds)
