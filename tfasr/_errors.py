"""The ways in which a job ends early without a fault of tfasr's own."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

_LOG = logging.getLogger(__name__)


class InputError(ValueError):
    """A file or setting is wrong. The message says which, why, and what to do about it."""


class SomeFailed(InputError):
    """A job did all its items but some, which the message names."""


class NotCompilable(InputError):
    """LiteRT cannot run this model, so it needs Keras."""


class NotExportable(InputError):
    """A format cannot hold this model. The message is only the reason, as a clause."""


class UnusableNetwork(InputError):
    """A compiled network was read, but is damaged or is not for this LiteRT."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


class Failures:
    """Lets a job carry on past bad items. Each gets a warning, and `check` raises at the end."""

    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}
        self._tried = 0

    @contextmanager
    def attempt(self, key: str) -> Iterator[None]:
        """Notes an `InputError` in the block as the failure of this item."""
        self._tried += 1
        try:
            yield
        except InputError as error:
            self.reasons[key] = str(error)
            _LOG.warning("Skipped %s: %s", key, error)

    def check(self) -> None:
        """Raises `SomeFailed` if any item failed, or a plain `InputError` if all did."""
        if 0 < len(self.reasons) == self._tried:
            raise InputError(f"No input could be used. {next(iter(self.reasons.values()))}")
        if self.reasons:
            raise SomeFailed(
                f"{len(self.reasons)} of {self._tried} inputs failed: {some_of(self.reasons)}. "
                "The others are done."
            )


def some_of(names: Collection[str], limit: int = 5) -> str:
    """Lists the first few names for a message, and counts the rest. Odd names are quoted."""
    plain = re.compile(r"\w(?:[^\s,`]*\w)?")
    shown = (name if plain.fullmatch(name) else f"`{name}`" for name in islice(names, limit))
    rest = len(names) - limit
    return ", ".join(shown) + (f" and {rest} more" if rest > 0 else "")
