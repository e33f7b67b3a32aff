"""Files that appear whole or not at all.

A local one is written under a hidden name, which its writer keeps locked. So what a killed
process left can be told from what a living one is writing, and a second writer is refused.
"""

import fcntl
import functools
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tfasr._errors import InputError
from tfasr._storage import _remote as remote
from tfasr._storage._locks import holding, is_still_at
from tfasr._storage._overwriting import check_output, guard_of
from tfasr._storage._paths import PathLike, is_remote, shortened

_PARTIAL = re.compile(r"\..+\.\d+\.partial", re.DOTALL)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a temporary path, which becomes `path` if the block ends without an error."""
    with _reporting(path):
        if is_remote(path):
            with tempfile.NamedTemporaryFile() as local:
                yield Path(local.name)
                _ask_guard(path, Path(local.name))
                remote.upload(local.name, os.fspath(path))
            return
        check_output(path)
        target = Path(path).resolve()
        partial = _hidden_beside(target, 0)
        with holding(partial, path):
            os.truncate(partial, 0)  # A killed writer may have left it.
            yield partial
            check_output(path)  # The block may have read it.
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            _ask_guard(path, partial)
            partial.replace(target)


def _ask_guard(path: PathLike, written: Path) -> None:
    if guard := guard_of(path):
        with written.open("rb") as file:
            guard.before_replacing(path, hashlib.file_digest(file, "sha256").hexdigest())


@contextmanager
def staging_folder(path: PathLike) -> Iterator[Path]:
    """Gives an empty hidden folder beside `path`, and removes what is left of it afterwards."""
    with _reporting(path):
        partial = _hidden_beside(Path(path).resolve(), os.getpid())
        _delete(partial)
        partial.mkdir()
        try:
            with _opened(partial) as descriptor:
                with suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(descriptor, fcntl.LOCK_SH)
                yield partial
        finally:
            _delete(partial)


@contextmanager
def open_output(path: PathLike) -> Iterator[BinaryIO]:
    """Opens a file as `replacing` does. `-`, devices and named pipes are written directly."""
    if path in ("-", "/dev/stdout"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif Path(path).is_fifo() or Path(path).is_char_device():
        with Path(path).open("wb") as stream:
            yield stream
    else:
        with replacing(path) as partial, partial.open("wb") as stream:
            yield stream


def write_file(path: PathLike, content: bytes | str) -> None:
    """Writes a whole file; text becomes UTF-8."""
    with open_output(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def remove_abandoned(folder: PathLike) -> None:
    """Removes the partial files and folders whose writers are gone."""
    for path in () if is_remote(folder) else Path(folder).glob(".*.partial"):
        if _PARTIAL.fullmatch(path.name) and not path.is_symlink():
            with suppress(OSError), _opened(path) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if is_still_at(descriptor, path):
                    _delete(path)


# Listing a folder for each file that is written to it would take quadratic time.
_remove_abandoned_once = functools.lru_cache(maxsize=64)(remove_abandoned)


def _hidden_beside(target: Path, number: int) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_once(target.parent)
    return target.with_name(f".{shortened(target.name)}.{number}.partial")


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _reporting(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
