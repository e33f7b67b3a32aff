"""Keeps native libraries' messages out of the log."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def quiet_standard_error() -> Iterator[None]:
    """Discards what native libraries print to standard error while the block lasts."""
    if sys.stderr is None:  # The program was started without one.
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as noise:
            os.dup2(noise.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
