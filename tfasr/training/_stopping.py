"""An orderly stop on a signal."""

import signal
import threading
from typing import Any

from tfasr._errors import Interrupted

STOPPED = "Stopped and saved. The same command continues from here."


class StopRequest:
    """Notes SIGTERM and Ctrl-C while in use, so that the loop can save. A second one stops it."""

    def __init__(self) -> None:
        self.signal = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
        if self.signal and error_type is None:  # It came after the last step.
            raise Interrupted(STOPPED, self.signal)

    def _note(self, number: int, _: object) -> None:
        if self.signal:
            raise Interrupted("Stopped without saving.", number)
        self.signal = number
