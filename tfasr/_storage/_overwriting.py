"""What a job may overwrite: never a file that it reads, and in a folder only what it wrote."""

import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from tfasr._errors import InputError, some_of
from tfasr._storage._paths import PathLike

NOT_WRITTEN_BY_TFASR = "which tfasr did not write"


class Guard(Protocol):
    """Is asked before a file in an output folder is replaced or removed."""

    def guards(self, path: PathLike) -> bool:
        """Whether this guard decides about `path`."""

    def before_replacing(self, path: PathLike, digest: str) -> None:
        """Raises `InputError` if `path` must not get the content with this SHA-256."""

    def allows_removing(self, path: PathLike) -> bool:
        """Whether `path` may be deleted."""


# The guards of the output folders that this job has open, the last one first.
_GUARDS: ContextVar[tuple[Guard, ...]] = ContextVar("guards", default=())
# For each job under way, the files that it reads. Inodes, unlike paths, see through links.
_INPUTS: list[set[tuple[int, int]]] = []


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """While the block lasts, `check_output` refuses every file that was given to `note_input`."""
    _INPUTS.append(set())
    try:
        yield
    finally:
        _INPUTS.pop()


def note_input(path: PathLike) -> None:
    """Every reader of users' files calls this. What is not a regular file is ignored."""
    if _INPUTS and (inode := _inode(path)):
        for inputs in _INPUTS:
            inputs.add(inode)


def check_output(path: PathLike) -> None:
    """Refuses to replace a folder, or an input of this job."""
    if any(_inode(path) in inputs for inputs in _INPUTS):
        raise InputError(f"{path} would replace its own input. Name another output.")
    if Path(path).is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")


def claim(folder: PathLike, present: Iterable[str], outputs: Iterable[str]) -> None:
    """Refuses a folder that tfasr has not used, if names `present` in it are among `outputs`."""
    if taken := sorted(set(present) & set(outputs)):
        raise refusal(folder, taken, NOT_WRITTEN_BY_TFASR)


def refusal(folder: PathLike, names: Collection[str], reason: str) -> InputError:
    """The refusal to replace some files. `reason` is a clause that begins with "which"."""
    return InputError(
        f"{folder} holds {some_of(names)}, {reason} and which would be replaced. "
        "Move it away, or name another output."
    )


@contextmanager
def guarding(guard: Guard) -> Iterator[None]:
    """While the block lasts, `guard_of` finds this guard."""
    token = _GUARDS.set((guard, *_GUARDS.get()))
    try:
        yield
    finally:
        _GUARDS.reset(token)


def guard_of(path: PathLike) -> Guard | None:
    """The guard that must be asked before `path` is replaced or removed."""
    return next((guard for guard in _GUARDS.get() if guard.guards(path)), None)


def _inode(path: PathLike) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
