"""What tfasr stores, on local disks or wherever TensorFlow's file systems reach."""

import functools
import importlib
import json
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfasr._errors import InputError
from tfasr.config._base import PathLike
from tfasr.formats._output import PARTIAL_SUFFIX, write_file

# Raising one of these needs a migration for the versions below it, and an example in tests/stored.
FORMAT_VERSIONS = {
    "dataset": 1,
    "shard index": 1,
    "statistics": 1,
    "model": 1,
    "decoder": 1,
    "graph": 1,
    "checkpoint": 1,
}
_EXTRA_SCHEMES = ("s3", "az", "hdfs", "viewfs", "http", "https")


def join(folder: PathLike, *names: str) -> str:
    """Joins paths or URLs, and loads the file system that they need."""
    path = posixpath.join(os.fspath(folder), *names)
    if is_remote(path) and path.partition("://")[0] in _EXTRA_SCHEMES:
        try:
            _load_file_systems()
        except (ImportError, NotImplementedError):
            raise InputError(
                f'{folder} needs the io extra. In tfasr\'s folder, run: pip install ".[io]"'
            ) from None
    return path


@functools.cache
def _load_file_systems() -> None:
    # Under many small reads, the S3 client's transfer manager hangs or returns wrong bytes.
    os.environ.setdefault("S3_DISABLE_MULTI_PART_DOWNLOAD", "1")
    importlib.import_module("tensorflow_io")
    if "s3" not in tf.io.gfile.get_registered_schemes():  # As under a TensorFlow other than 2.16.
        raise NotImplementedError


def is_remote(path: PathLike) -> bool:
    """Whether `path` is a URL."""
    return "://" in os.fspath(path)


@contextmanager
def _reporting(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        reason = error.message.removeprefix(f"{path}; ")
        raise InputError(f"Cannot {verb} {path}: {reason}.") from None


def exists(path: str) -> bool:
    """Whether there is a file or folder at `path`."""
    with _reporting("reach", path), suppress(tf.errors.FailedPreconditionError):
        return bool(tf.io.gfile.exists(path))
    return False


def size(path: str) -> int:
    """A file's size in bytes, or -1 if there is none."""
    with _reporting("read", path):
        return int(tf.io.gfile.stat(path).length) if exists(path) else -1


def names(folder: str) -> list[str]:
    """The sorted entries of a folder; none if it is missing."""
    with _reporting("list", folder):
        return sorted(tf.io.gfile.listdir(folder)) if exists(folder) else []


def read(path: str) -> bytes:
    """A whole file."""
    with _reporting("read", path), tf.io.gfile.GFile(path, "rb") as file:
        return bytes(file.read())


def write(path: str, content: bytes | str) -> None:
    """Writes a file, which appears whole or not at all."""
    if not is_remote(path):
        write_file(path, content)
        return
    with _reporting("write", path):  # Object stores show an object only once it is complete.
        tf.io.gfile.makedirs(posixpath.dirname(path))
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(content)


def remove(path: str) -> None:
    """Removes a file, if there is one."""
    with _reporting("remove", path), suppress(tf.errors.NotFoundError):
        tf.io.gfile.remove(path)


def remove_partial_files(folder: str) -> None:
    """Clears what a killed process was writing. No other process may be writing there."""
    if not is_remote(folder):
        for path in Path(folder).glob(f".*{PARTIAL_SUFFIX}"):
            path.unlink(missing_ok=True)


def encode_document(kind: str, content: dict[str, Any]) -> str:
    """JSON that states its kind and format version."""
    header = {"format": f"tfasr {kind}", "version": FORMAT_VERSIONS[kind]}
    return json.dumps({**header, **content}, ensure_ascii=False) + "\n"


def decode_document(kind: str, text: bytes | str, path: str) -> dict[str, Any]:
    """Undoes `encode_document`, refusing other kinds and later versions."""
    try:
        content = json.loads(text)
        if content["format"] != f"tfasr {kind}":
            raise ValueError
        newer = content["version"] > FORMAT_VERSIONS[kind]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not a tfasr {kind} file.") from None
    if newer:
        raise InputError(
            f"{path} has format version {content['version']}, but this tfasr reads only up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade tfasr."
        )
    return content


def read_document(kind: str, path: str) -> dict[str, Any]:
    """Reads and decodes a document."""
    return decode_document(kind, read(path), path)
