"""Whole files, on local disks or wherever TensorFlow's file systems reach."""

import functools
import hashlib
import importlib
import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr._storage._atomic import write_file
from tfasr._storage._overwriting import check_output, guard_of
from tfasr._storage._paths import PathLike, is_remote

_EXTRA_SCHEMES = ("s3", "az", "hdfs", "viewfs", "http", "https")


def join(folder: PathLike, *names: str) -> str:
    """Joins paths or URLs, and loads the file system that they need."""
    path = posixpath.join(os.fspath(folder), *names)
    if is_remote(path) and path.partition("://")[0] in _EXTRA_SCHEMES:
        try:
            _load_file_systems()
        except (ImportError, NotImplementedError):
            raise InputError(
                f"{folder} needs the io extra, which exists for Python 3.11 and 3.12. "
                'In tfasr\'s folder, run: pip install ".[io]"'
            ) from None
    return path


def exists(path: str) -> bool:
    """Whether there is a file or folder at `path`."""
    with _reporting("reach", path):
        if not is_remote(path):
            return Path(path).exists()
        with suppress(_tensorflow().errors.FailedPreconditionError):
            return bool(_tensorflow().io.gfile.exists(path))
    return False


def size(path: str) -> int:
    """A file's size in bytes, or -1 if there is none."""
    if not exists(path):
        return -1
    with _reporting("read", path):
        if is_remote(path):
            return int(_tensorflow().io.gfile.stat(path).length)
        return Path(path).stat().st_size


def names(folder: str) -> list[str]:
    """The sorted entries of a folder; none if it is missing."""
    if not exists(folder):
        return []
    with _reporting("list", folder):
        if is_remote(folder):
            return sorted(name.rstrip("/") for name in _tensorflow().io.gfile.listdir(folder))
        return sorted(path.name for path in Path(folder).iterdir())


def read(path: str) -> bytes:
    """A whole file."""
    with _reporting("read", path):
        if not is_remote(path):
            return Path(path).read_bytes()
        with _tensorflow().io.gfile.GFile(path, "rb") as file:
            return bytes(file.read())


def digest(path: str) -> str:
    """The SHA-256 of a file's content, or nothing if there is no such file."""
    with _reporting("read", path):
        if is_remote(path):
            return hashlib.sha256(read(path)).hexdigest() if exists(path) else ""
        if not os.path.isfile(path):  # noqa: PTH113 (Path's raises for a name that is too long.)
            return ""
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def write(path: str, content: bytes | str) -> None:
    """Writes a file, which appears whole or not at all."""
    if not is_remote(path):
        write_file(path, content)
        return
    content = content.encode() if isinstance(content, str) else content
    if guard := guard_of(path):
        guard.before_replacing(path, hashlib.sha256(content).hexdigest())
    with _reporting("write", path):  # Object stores show an object only once it is complete.
        _tensorflow().io.gfile.makedirs(posixpath.dirname(path))
        with _tensorflow().io.gfile.GFile(path, "wb") as file:
            file.write(content)


def move(source: str, path: str) -> None:
    """Puts a finished file in the place of `path`. A local file may be moved to a URL."""
    with _reporting("write", path):
        if guard := guard_of(path):
            guard.before_replacing(path, digest(source))
        if is_remote(path):
            _tensorflow().io.gfile.makedirs(posixpath.dirname(path))
            _tensorflow().io.gfile.copy(source, path, overwrite=True)
            remove(source)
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
    with _reporting("remove", path):
        if is_remote(path):
            with suppress(_tensorflow().errors.NotFoundError):
                _tensorflow().io.gfile.remove(path)
        else:
            check_output(path)
            Path(path).unlink(missing_ok=True)


def _tensorflow() -> Any:
    return importlib.import_module("tensorflow")


@functools.cache
def _load_file_systems() -> None:
    # Under many small reads, the S3 client's transfer manager hangs or returns wrong bytes.
    os.environ.setdefault("S3_DISABLE_MULTI_PART_DOWNLOAD", "1")
    importlib.import_module("tensorflow_io")
    if "s3" not in _tensorflow().io.gfile.get_registered_schemes():  # Not TensorFlow 2.16.
        raise NotImplementedError


@contextmanager
def _reporting(verb: str, path: str) -> Iterator[None]:
    failure: type[Exception] = _tensorflow().errors.OpError if is_remote(path) else OSError
    try:
        yield
    except failure as error:
        reason = getattr(error, "strerror", None) or getattr(error, "message", str(error))
        raise InputError(f"Cannot {verb} {path}: {reason.removeprefix(f'{path}; ')}.") from None
