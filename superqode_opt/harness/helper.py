"""A model that helps to run a task without being under test: the judge, or the one that plays the user."""

from dataclasses import dataclass
from typing import ClassVar

from superqode_opt.core.files import digest
from superqode_opt.harness.connection import Connection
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
