"""Every failure that is reported to the user as a message instead of a traceback."""

from pathlib import Path

from superqode_opt.core.usage import Usage


class SuperqodeOptError(Exception):
    """The job could not be done. The command line prints the message and exits 1."""


class InputError(SuperqodeOptError):
    """A file or a flag is wrong. The message gives the file, the place and the fix."""

    @classmethod
    def at(cls, path: Path | str, place: str | None, problem: str) -> "InputError":
        return cls(f"{path}, {place}: {problem}" if place else f"{path}: {problem}")


class UsageError(InputError):
    """Flags are missing, or contradict each other. The command line points to the command's help."""


class CallError(SuperqodeOptError):
    """Work with a model ended with nothing to grade. `usage` is what had been paid by then."""

    def __init__(self, message: str = "", usage: Usage | None = None) -> None:
        super().__init__(message)
        self.usage = usage or Usage()


class RolloutError(CallError):
    """One rollout ran but cannot be graded. Its outcome is an error, and the others go on."""


class UnavailableError(CallError):
    """The provider gave no answer, retries included. That call was not paid for, so it can be made again."""


class TimedOutError(UnavailableError):
    """Each try ran out of time. The provider may be down, or the prompt may make the model go on and on."""


class OutOfMoneyError(CallError):
    """A rollout used up the money that was held for it. With more, it can be run again."""


class FatalError(CallError):
    """No further call can succeed: a bad key, an unknown model, a spent quota."""


class BudgetError(SuperqodeOptError):
    """The next piece of work does not fit under a cap."""


class CancelledError(SuperqodeOptError):
    """The user stopped the run."""


class RefusedError(SuperqodeOptError):
    """The gate said no. The command line exits 2."""


class CapError(SuperqodeOptError):
    """The run cannot go on under `--max-rollouts` or `--max-cost`. Unlike a BudgetError, no search can absorb it."""

    def __init__(self, message: str, enough: float | None = None, setting: str = "max_cost") -> None:
        """`enough` is a value of that setting under which the run can go on."""
        super().__init__(message)
        self.enough = enough
        self.setting = setting
