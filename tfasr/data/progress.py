"""Tells the log how far a pass over some utterances has come."""

import logging
import math
import time
from collections.abc import Iterator, Sequence

from tfasr.data.description import Row

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 30


def with_progress(rows: Sequence[Row], activity: str) -> Iterator[Row]:
    """Yields the rows. A pass that is soon over logs nothing."""
    length_left = sum(row.length for row in rows)
    recent_length, last_line = 0, time.monotonic()
    for done, row in enumerate(rows):
        seconds = time.monotonic() - last_line
        if seconds >= _SECONDS_BETWEEN_LINES:
            # Only the recent pace counts, since a resumed pass begins with stored outputs.
            minutes = math.ceil(seconds * length_left / max(recent_length, 1) / 60)
            _LOG.info("%s: %d of %d utterances, %d min left.", activity, done, len(rows), minutes)
            recent_length, last_line = 0, time.monotonic()
        yield row
        recent_length += row.length
        length_left -= row.length
