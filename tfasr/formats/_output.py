"""Local files that appear whole or not at all."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tfasr._errors import InputError
from tfasr.config._base import PathLike

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Gives a temporary path, which becomes `path` if the block ends without an error."""
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:200]}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        if target.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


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


@contextmanager
def quiet_standard_error() -> Iterator[None]:
    """Discards what native libraries print to standard error while the block lasts."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with tempfile.TemporaryFile() as noise:
            os.dup2(noise.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
