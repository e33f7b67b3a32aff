"""Shows how far the work on some recordings has come: by a bar on a terminal, or in the log."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 30
_SECONDS_BEFORE_MEASURING = 2  # Finding a length may mean decoding, which a short job is spared.


class Progress:
    """Counts the recordings that are done, with a fraction for each that has begun.

    Args:
        length_of: Returns the seconds of a recording by its id, or None if they are unknown.
        show: Takes the place that has been reached, and the count.
    """

    def __init__(
        self, length_of: Callable[[str], float | None], show: Callable[[str, float], None]
    ) -> None:
        self._length_of = length_of
        self._show = show
        self._lock = threading.Lock()
        self._began_at: dict[str, float] = {}
        self._lengths: dict[str, float | None] = {}
        self._shares_left: dict[str, float] = {}  # Of unfinished recordings, as they began.

    def update(self, key: str, seconds: float) -> None:
        """Notes that so many seconds of a recording are done. Any thread may call it."""
        with self._lock:
            if key not in self._began_at:
                self._began_at[key] = time.monotonic()
                self._shares_left[key] = 1.0
            is_long = time.monotonic() - self._began_at[key] >= _SECONDS_BEFORE_MEASURING
        if is_long and key not in self._lengths:
            self._lengths[key] = self._length_of(key)
        place = f"{key} {_clock(seconds)}"
        with self._lock:
            if (length := self._lengths.get(key)) and key in self._shares_left:
                self._shares_left[key] = max(0.0, 1 - seconds / length)
                place += f" of {_clock(length)}"
            self._show(place, len(self._began_at) - sum(self._shares_left.values()))

    def finish(self, key: str) -> None:
        """Notes that a recording is done. Those before it are done too, or have failed."""
        with self._lock:
            while key in self._shares_left:
                del self._shares_left[next(iter(self._shares_left))]


@contextmanager
def showing(total: int, length_of: Callable[[str], float | None]) -> Iterator[Progress]:
    """Shows the progress through so many recordings while the block lasts."""
    if not sys.stderr.isatty():
        yield Progress(length_of, _LogLines(total).show)
        return
    import rich.console  # It is slow to load.
    import rich.progress

    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn() if total > 1 else rich.progress.TaskProgressColumn(),
        rich.progress.TimeRemainingColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=total)
        yield Progress(
            length_of, lambda place, done: bar.update(task, description=place, completed=done)
        )


class _LogLines:
    """Logs a line now and then. A job that is soon over logs nothing."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._start = self._last_line = time.monotonic()

    def show(self, place: str, done: float) -> None:
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES:
            return
        self._last_line = now
        parts = [f"At {place}"]
        if self._total > 1:
            parts.append(f"{int(done)} of {self._total} recordings done")
        if done:
            minutes = math.ceil((now - self._start) * (self._total - done) / done / 60)
            parts.append(f"{minutes} min left")
        _LOG.info("%s.", ", ".join(parts))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
