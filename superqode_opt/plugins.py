"""All that the author of a backend or a check needs. docs/extending.md says how to write one."""

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import Backend, Message, Model, Request, Tool
from superqode_opt.models.failures import TransientError
from superqode_opt.tasks.task import Attempt, Check

__all__ = [
    "Attempt",
    "Backend",
    "Check",
    "CheckResult",
    "FatalError",
    "Message",
    "Model",
    "Request",
    "RolloutError",
    "Tool",
    "ToolCall",
    "Transcript",
    "TransientError",
    "Usage",
]
