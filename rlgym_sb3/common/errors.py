"""The exceptions that this package raises, and the wording that its messages share."""

import difflib
import traceback
from collections.abc import Iterable

_MOST_CHOICES = 40


class MatchError(RuntimeError):
    """One match raised an exception or produced something unusable. `reset()` makes the env usable again.

    :param match: The match's number, from 0.
    :param cause: What went wrong; for an exception in a user's env, its whole traceback.
    """

    def __init__(self, match: int, cause: str) -> None:
        super().__init__(match, cause)
        self.match = match
        self.cause = cause

    def __str__(self) -> str:
        return f"match {self.match}: {self.cause}"


class WorkerError(RuntimeError):
    """A worker process died or stopped answering. All of that env's workers have been ended."""


class TrainingError(RuntimeError):
    """A training cannot go on, through no mistake in its arguments. Commands exit with status 1."""


class UsageError(ValueError):
    """A mistake in an argument or a file. Commands print it without a traceback and exit with status 2.

    Its message is the place, the key and the reason, joined by colons.

    :param reason: What is wrong, and what to do about it.
    :param place: What has the mistake, such as a file.
    :param key: The dotted key of the setting that has it.
    """

    def __init__(self, reason: str, *, place: str | None = None, key: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.place = place
        self.key = key

    @property
    def detail(self) -> str:
        """The message without its place."""
        return f"{self.key}: {self.reason}" if self.key else str(self.reason)

    def __str__(self) -> str:
        return f"{self.place}: {self.detail}" if self.place else self.detail


class CannotWriteError(UsageError):
    """The system refused a write."""


class UntrustedCodeError(UsageError):
    """Something that was stored elsewhere would run code, and the user has not trusted it."""


class MissingAttributeError(AttributeError):
    """A match has no attribute of the name asked for, as opposed to a bug in the user's own code."""


def missing_extra(need: str, extra: str) -> UsageError:
    return UsageError(f'{need} needs an extra: pip install "rlgym-sb3[{extra}]", or -e ".[{extra}]" in a checkout')


def with_traceback(error: BaseException) -> str:
    """An exception in a user's code: its last line, and then the whole of it."""
    return f"{traceback.format_exception_only(error)[-1].strip()}\n\n{''.join(traceback.format_exception(error))}"


def unknown_name(kind: str, name: object, known: Iterable[str], lists_choices: bool = True) -> str:
    """A message for a name that is not one of `known`, with the nearest that is."""
    names = sorted(known)
    nearest = [choice for choice in names if choice.lower() == str(name).lower()]
    nearest = nearest or difflib.get_close_matches(str(name), names)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    is_listed = lists_choices and not (suggestion and len(names) > _MOST_CHOICES)
    choices = f" Choose from: {', '.join(names)}" if is_listed else ""
    return f"unknown {kind} {name!r}.{suggestion}{choices}"
