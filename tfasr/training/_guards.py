"""What protects a run: a lock, a check that it is the same run, and an orderly stop."""

import fcntl
import hashlib
import json
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from tfasr._errors import InputError, Interrupted
from tfasr.data import _storage as storage
from tfasr.training._task import Task


@contextmanager
def locked(directory: str) -> Iterator[None]:
    """Keeps other processes out of a local directory. The lock ends with this process."""
    with ExitStack() as stack:
        if not storage.is_remote(directory):
            try:
                Path(directory).mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(Path(directory, ".lock").open("w"))
            except OSError as error:
                raise InputError(f"Cannot write to {directory}: {error.strerror}.") from None
            with suppress(OSError):  # Some network file systems have no locks.
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise InputError(
                        f"Another run is using {directory}. Wait for it, or name another directory."
                    ) from None
        yield


def identity_of(task: Task) -> dict[str, Any]:
    """All that must be the same for a run to resume, as flat JSON content."""
    description, files = task.model.describe()
    if "keras" in description.get("encoder", {}):  # Keras numbers its layers anew in each process.
        description["encoder"] = [tuple(weight.shape) for weight in task.model.weights]
    identity = {
        "the training data": task.train.split.digest,
        "the dev data": task.dev and task.dev.split.digest,
        **{f"the {name.partition('.')[0]}": [text] for name, text in files.items()},
        **_flat({**description, **task.settings}),
    }
    return {key: _digest(v) if isinstance(v, list | tuple) else v for key, v in identity.items()}


def check_identity(saved: dict[str, Any], current: dict[str, Any], directory: str) -> None:
    """Refuses to resume a different run. Settings that a later release adds are not compared."""
    for key, before in saved.items():
        if (now := current.get(key)) != before:
            hashed = any(isinstance(value, str) and len(value) == 64 for value in (before, now))
            change = f"{key} differs" if hashed else f"{key} was {before} and is now {now}"
            raise InputError(
                f"Cannot resume the run in {directory}: {change}. "
                "Use the same data and flags, or another directory."
            )


def _flat(content: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in content.items():
        name = prefix + key
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _digest(content: Any) -> str:
    text = json.dumps(content)
    return text if len(text) < 40 else hashlib.sha256(text.encode()).hexdigest()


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

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        if self.signal:
            raise Interrupted("Stopped without saving.", number)
        self.signal = number
