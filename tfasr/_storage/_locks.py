"""One run at a time in a directory."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tfasr._errors import InputError
from tfasr._storage._paths import is_remote


@contextmanager
def locked(directory: str) -> Iterator[None]:
    """Keeps other processes out of a local directory. The lock ends with this process."""
    with ExitStack() as stack:
        if not is_remote(directory):
            try:
                Path(directory).mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(Path(directory, ".lock").open("a"))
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
