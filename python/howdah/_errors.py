"""The exceptions of Howdah's own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from howdah._run import Run

_USAGE_STATUSES = (2, 126, 127)


class Error(Exception):
    """Howdah could not do what was asked. The message ends with the fix, if one is known."""

    __module__ = "howdah"


class UsageError(Error, ValueError):
    """The request was wrong, and nothing was started."""

    __module__ = "howdah"


class RunFailed(Error):
    """A run ended without success. `task` names the process that was the cause, if one was."""

    __module__ = "howdah"

    def __init__(
        self,
        message: str = "",
        run: Run | None = None,
        task: str | None = None,
        traceback: str | None = None,
    ) -> None:
        super().__init__(message)
        self.run = run
        self.task = task
        self.traceback = traceback


def words_of(error: dict[str, Any]) -> str:
    """An error as the program sent it, with its hint."""
    return f"{error['text']}\nhint: {error['hint']}" if error["hint"] else str(error["text"])


def from_program(error: dict[str, Any]) -> Error:
    return (UsageError if error["status"] in _USAGE_STATUSES else Error)(words_of(error))
