"""Keeps native libraries' messages out of the log, and shows tfasr's own where they matter."""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class _Silencer:
    """Standard error belongs to the process, so the last thread that leaves restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._saved = -1

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                sys.stderr.flush()
                self._saved = os.dup(2)
                with Path(os.devnull).open("wb") as noise:
                    os.dup2(noise.fileno(), 2)
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                os.dup2(self._saved, 2)
                os.close(self._saved)


_SILENCER = _Silencer()


@contextmanager
def quiet_standard_error() -> Iterator[None]:
    """Discards what native libraries print to standard error while the block lasts."""
    if sys.stderr is None:  # The program was started without one.
        yield
        return
    _SILENCER.enter()
    try:
        yield
    finally:
        _SILENCER.leave()


@contextmanager
def showing_progress() -> Iterator[None]:
    """Prints tfasr's log while the block lasts, unless the program has set up logging itself."""
    logger = logging.getLogger("tfasr")
    if logger.hasHandlers() or logger.level:
        yield
        return
    logger.addHandler(handler := logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
