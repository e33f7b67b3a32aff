"""Whole files, on local disks or at URLs."""

import hashlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tfasr._errors import InputError
from tfasr._storage import _remote as remote
from tfasr._storage._atomic import replacing, write_file
from tfasr._storage._overwriting import check_output, guard_of
from tfasr._storage._paths import PathLike, is_remote


def join(folder: PathLike, *names: str) -> str:
    """Joins paths or URLs."""
    return posixpath.join(os.fspath(folder), *names)


def exists(path: str) -> bool:
    """Whether there is a file or folder at `path`."""
    if is_remote(path):
        return remote.size(path) >= 0
    with _reporting("reach", path):
        return Path(path).exists()


def size(path: str) -> int:
    """A file's size in bytes, or -1 if there is none."""
    if is_remote(path):
        return remote.size(path)
    with _reporting("read", path):
        return Path(path).stat().st_size if exists(path) else -1


def names(folder: str) -> list[str]:
    """The sorted entries of a folder; none if it is missing."""
    if is_remote(folder):
        return remote.names(folder)
    with _reporting("list", folder):
        return sorted(path.name for path in Path(folder).iterdir()) if exists(folder) else []


def read(path: str) -> bytes:
    """A whole file."""
    if is_remote(path):
        return remote.read(path)
    with _reporting("read", path):
        return Path(path).read_bytes()


@contextmanager
def local_copy(path: str) -> Iterator[str]:
    """Gives a local path itself, or a temporary copy of what is at a URL."""
    if not is_remote(path):
        yield path
        return
    with tempfile.NamedTemporaryFile() as file:
        remote.download(path, file.name)
        yield file.name


def digest(path: str) -> str:
    """The SHA-256 of a file's content, or nothing if there is no such file."""
    # `Path.is_file` would raise for a name that is too long.
    is_file = exists(path) if is_remote(path) else os.path.isfile(path)  # noqa: PTH113
    if not is_file:
        return ""
    with _reporting("read", path), local_copy(path) as local, Path(local).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(path: str, content: bytes | str) -> None:
    """Writes a file, which appears whole or not at all."""
    write_file(path, content)


def copy(source: str, path: str) -> None:
    """Copies a file. The copy appears whole or not at all."""
    with local_copy(source) as local, replacing(path) as partial:
        shutil.copyfile(local, partial)


def move(source: str, path: str) -> None:
    """Puts a finished file in the place of `path`. A local file may be moved to a URL."""
    with _reporting("write", path):
        if guard := guard_of(path):
            guard.before_replacing(path, digest(source))
        if is_remote(source):
            remote.move(source, path)
        elif is_remote(path):
            remote.upload(source, path)
            Path(source).unlink()
        else:
            check_output(path)
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, path)


def remove_empty_folder(path: str) -> None:
    """Removes a local folder if nothing is in it. Object stores have no empty folders."""
    if not is_remote(path):
        with suppress(OSError):
            Path(path).rmdir()


def remove(path: str) -> None:
    """Removes a file, if there is one, and if it is not a user's file in an output folder."""
    guard = guard_of(path)
    if guard and not guard.allows_removing(path):
        return
    if is_remote(path):
        remote.remove(path)
        return
    with _reporting("remove", path):
        check_output(path)
        Path(path).unlink(missing_ok=True)


@contextmanager
def _reporting(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot {verb} {path}: {error.strerror or error}.") from None
