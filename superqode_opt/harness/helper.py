"""A model that helps to run a task without being under test: the judge, or the one that plays the user."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from superqode_opt.core.files import digest
from superqode_opt.core.usage import Quote
from superqode_opt.harness.connection import Connection
from superqode_opt.models.base import Request
from superqode_opt.models.prices import quote
from superqode_opt.models.servers import endpoint


@dataclass(frozen=True)
class Helper:
    connection: Connection
    bounded: bool
    """A cost cap is in force, so each reply needs a limit."""

    instructions: ClassVar[str]

    def __str__(self) -> str:
        return str(self.connection.model)

    @property
    def fingerprint(self) -> str:
        return digest(str(self), str(endpoint(self.connection.model)), self.instructions)

    def _quote(self, request: Callable[[str], Request], typical: int, most: int, calls: int = 1) -> Quote | None:
        """For requests that each show the model a text of `typical` bytes, and never of more than `most`."""
        usual, longest = (quote(self.connection.model, request("x" * size)) for size in (typical, most))
        return Quote(calls * usual.expected, calls * longest.ceiling) if usual and longest else None
