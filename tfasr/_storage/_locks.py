"""One writer at a time in a local directory, and none while a training run reads it.

A writer locks a hidden file in the directory. A reader, which may not be allowed to write there,
locks the directory itself. Each takes its own lock first, and then looks for those of the others.
The system releases the locks of a process that is killed.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tfasr._errors import InputError
from tfasr._storage._paths import PathLike, is_remote

_LOCK_NAME = ".lock"
# A process that only looks for a lock holds it for a moment, so a busy one is tried again.
_ATTEMPTS = 10
_SECONDS_BETWEEN_ATTEMPTS = 0.02


class Busy(InputError):
    """Another run holds the lock."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(f"Another run is using {path}. Wait for it, or name another output.")


@contextmanager
def locked(directory: PathLike, *, team: str = "") -> Iterator[None]:
    """Keeps all other writers and readers out, except for writers that name the same `team`."""
    if is_remote(directory):
        yield
        return
    folder = Path(directory)
    own = folder / (f"{_LOCK_NAME}-{team}" if team else _LOCK_NAME)
    with ExitStack() as stack:
        try:
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                if not team:
                    stack.callback(_remove_if_empty, folder)
            stack.enter_context(holding(own, directory, shared=bool(team)))
        except OSError as error:
            raise InputError(f"Cannot write to {directory}: {error.strerror}.") from None
        others = [path for path in folder.glob(f"{_LOCK_NAME}*") if path != own]
        if any(_is_held(path) for path in (folder, *others)):
            raise Busy(directory)
        yield


@contextmanager
def locked_for_reading(directory: PathLike) -> Iterator[None]:
    """Keeps writers out, and lets other readers in."""
    if is_remote(directory):
        yield
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        if not _take(descriptor, fcntl.LOCK_SH):
            raise Busy(directory)
        if any(_is_held(path) for path in Path(directory).glob(f"{_LOCK_NAME}*")):
            raise Busy(directory)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def taking_turns(directory: PathLike) -> Iterator[None]:
    """Waits until no other member of the team that has locked the directory is in this block."""
    with ExitStack() as stack:
        while not is_remote(directory):
            with suppress(Busy):
                stack.enter_context(holding(Path(directory, ".turn.0.partial"), directory))
                break
        yield


@contextmanager
def holding(path: Path, protected: PathLike, *, shared: bool = False) -> Iterator[None]:
    """Creates a file and locks it. Its last holder deletes it, unless it has been renamed."""
    while True:
        with path.open("ab") as file:
            if not _take(file.fileno(), fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
                raise Busy(protected)
            if not is_still_at(file.fileno(), path):  # Its last holder has just deleted it.
                continue
            try:
                yield
            finally:
                if _try_to_take(file.fileno(), fcntl.LOCK_EX) and is_still_at(file.fileno(), path):
                    path.unlink(missing_ok=True)
            return


def is_still_at(descriptor: int, path: Path) -> bool:
    """Whether `path` names the file that is open."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _is_held(path: Path) -> bool:
    is_writable = path.is_file() and os.access(path, os.W_OK)  # NFS locks only such a file.
    try:
        descriptor = os.open(path, os.O_RDWR if is_writable else os.O_RDONLY)
    except OSError:
        return False
    try:
        return not _take(descriptor, fcntl.LOCK_EX)
    finally:
        os.close(descriptor)


def _take(descriptor: int, mode: int) -> bool:
    for _ in range(_ATTEMPTS):
        if _try_to_take(descriptor, mode):
            return True
        time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
    return False


def _try_to_take(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # Some network file systems have no locks.
        pass
    return True


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
