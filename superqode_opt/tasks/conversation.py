"""The parts of a task that make it a conversation, and how a task file writes them."""

import json
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from superqode_opt.core.scalars import fold

MAX_TURNS = 50
MAX_STUBS = 64
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,48}")


@dataclass(frozen=True, slots=True)
class PlayedUser:
    goal: str
    max_turns: int
    """The most messages that the user sends, with the prompt."""


@dataclass(frozen=True, slots=True)
class Stub:
    """A tool that does nothing, and gives a set result."""

    name: str
    description: str = ""
    parameters: str = '{"type": "object", "properties": {}}'
    """A JSON Schema, as JSON text."""
    result: str = "Done."
    cases: tuple[tuple[dict[str, str], str], ...] = field(default=(), repr=False, hash=False)
    """Other results, each with the values that a call's input must have for it."""

    def result_for(self, arguments: dict[str, Any]) -> str:
        for wanted, result in self.cases:
            if all(str(arguments.get(key)) == value for key, value in wanted.items()):
                return result
        return self.result


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Write the text, or remove the item.")
    return text


_Text = Annotated[str, AfterValidator(_filled)]


class StrictEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class TurnEntry(StrictEntry):
    """One of the user's later messages."""

    expect: list[dict[str, Any]] = Field(
        default_factory=list, description="Checks on the conversation so far, before this message is sent."
    )
    say: _Text = Field(description="What the user says.")


class HistoryEntry(StrictEntry):
    """A message that came before the prompt."""

    role: Annotated[
        Literal["user", "assistant"], BeforeValidator(lambda role: fold(role) if isinstance(role, str) else role)
    ]
    content: _Text


class UserEntry(StrictEntry):
    """A user whom the model of --user-lm plays."""

    goal: _Text = Field(description="What the user wants and knows. The assistant does not see it.")
    max_turns: int = Field(5, ge=2, le=MAX_TURNS, description="The most messages that the user sends, with the prompt.")


class StubCaseEntry(StrictEntry):
    """The result of some calls of a stub."""

    input: dict[str, str] = Field(description="The values that the call's input must have.")
    result: str


class StubEntry(StrictEntry):
    """A tool that does nothing, and gives a set result."""

    name: str
    description: str = Field("", description="What the model is told about the tool.")
    parameters: dict[str, Any] = Field(default_factory=dict, description="A JSON Schema of the tool's input.")
    result: str = Field("Done.", description="What a call returns.")
    cases: list[StubCaseEntry] = Field(default_factory=list, description="Other results. The first that fits is given.")

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str) -> str:
        if not _TOOL_NAME.fullmatch(name.strip()):
            raise ValueError("must be 1 to 48 letters, digits, `_` or `-`, as providers require. Rename the tool.")
        return name.strip()

    @field_validator("parameters")
    @classmethod
    def _object_schema(cls, schema: dict[str, Any]) -> dict[str, Any]:
        if schema and (schema.get("type", "object") != "object" or not {"type", "properties"} & set(schema)):
            raise ValueError("must be the JSON Schema of an object, as in `{properties: {table: {type: string}}}`.")
        return schema

    def stub(self) -> Stub:
        schema = {"type": "object", "properties": {}} | self.parameters
        cases = tuple((case.input, case.result) for case in self.cases)
        return Stub(self.name, self.description, json.dumps(schema), self.result, cases)
