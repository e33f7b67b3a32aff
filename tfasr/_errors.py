"""The ways in which a job ends early without a fault of tfasr's own."""

from collections.abc import Collection
from itertools import islice


class InputError(ValueError):
    """A file or setting is wrong. The message says which, why, and what to do about it."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def some_of(names: Collection[str], limit: int = 5) -> str:
    """Lists the first few names for a message, and counts the rest."""
    rest = len(names) - limit
    return ", ".join(islice(names, limit)) + (f" and {rest} more" if rest > 0 else "")
