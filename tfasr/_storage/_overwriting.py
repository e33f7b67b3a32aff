"""What a job may overwrite: never a file that it reads, and in a folder only what tfasr wrote."""

import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from tfasr._errors import InputError, some_of
from tfasr._storage._paths import PathLike

if TYPE_CHECKING:
    from tfasr._storage._output_folders import OutputFolder

# The output folders that this job has open, the last one first.
GUARDS: ContextVar[tuple["OutputFolder", ...]] = ContextVar("guards", default=())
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
        raise not_written_by_tfasr(folder, taken)


def not_written_by_tfasr(folder: PathLike, names: Collection[str]) -> InputError:
    """The refusal to replace a user's files."""
    return InputError(
        f"{folder} holds {some_of(names)}, which tfasr did not write and would replace. "
        "Move it away, or name another output."
    )


def guard_of(path: PathLike) -> "OutputFolder | None":
    """The open output folder that must be asked before `path` is replaced or removed."""
    return next((folder for folder in GUARDS.get() if folder.guards(path)), None)


def _inode(path: PathLike) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
