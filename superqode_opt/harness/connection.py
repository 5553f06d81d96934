"""Backends that are connected on first use, and the models that help to run a task without being under test."""

from dataclasses import dataclass
from typing import ClassVar

from superqode_opt.core.files import digest
from superqode_opt.models.connect import Connection
from superqode_opt.models.providers import endpoint


@dataclass(frozen=True)
class Helper:
    """The judge, or the model that plays the user."""

    connection: Connection
    bounded: bool
    """A cost cap is in force, so each reply needs a limit."""

    instructions: ClassVar[str]

    def __str__(self) -> str:
        return str(self.connection.model)

    @property
    def fingerprint(self) -> str:
        return digest(str(self), str(endpoint(self.connection.model)), self.instructions)
