"""A Markdown table of measured figures, and the targets that they miss."""

from dataclasses import dataclass, field


@dataclass
class Table:
    title: str
    headings: tuple[str, ...] = ()
    rows: list[tuple[object, ...]] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)

    def expect(self, what: str, measured: float, *, least: float = 0.0, most: float = float("inf")) -> None:
        if not least <= measured <= most:
            target = f"at least {least:g}" if measured < least else f"at most {most:g}"
            self.missed.append(f"Missed: {what} is {measured:.3f}, and should be {target}.")

    def __str__(self) -> str:
        lines = [self.headings, ("--:",) * len(self.headings), *self.rows] if self.rows else []
        return "\n".join([self.title, "", *(f"| {' | '.join(map(str, line))} |" for line in lines)]).rstrip()
