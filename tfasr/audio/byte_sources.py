"""The bytes of an audio file, wherever they are kept, in a form that can be read again."""

import functools
import io
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, TypeVar

from tfasr._errors import InputError

_COPY_BYTES = 1 << 20
_LEAST_CACHED_BYTES = 1 << 20
_MOST_CACHED_FILES = 1000

_Finding = TypeVar("_Finding")


class NoTemporarySpace(InputError):
    """A temporary file could not be written. The audio itself may be sound."""


class ReadingStopped(Exception):
    """Raised by a `read_at` function if the rest of the bytes are no longer wanted."""


@dataclass(frozen=True, eq=False)
class Content:
    """Bytes that any number of readers may share.

    Attributes:
        read_at: Takes an offset and a count.
        descriptor: Of an open file that holds just these bytes, and has no other reader.
        is_streamed: They came through a pipe, so the length in their header may be a guess.
    """

    read_at: Callable[[int, int], bytes]
    size: int
    descriptor: int | None = None
    is_streamed: bool = False

    def find_all(self, marker: bytes) -> Iterator[int]:
        """The offsets at which these bytes occur."""
        for offset in range(0, self.size, _COPY_BYTES):
            block = self.read_at(offset, _COPY_BYTES + len(marker) - 1)
            found = block.find(marker)
            while found >= 0:
                yield offset + found
                found = block.find(marker, found + 1)

    def part(self, start: int, end: int) -> "Content":
        """The bytes from `start` up to `end`."""

        def read_at(offset: int, count: int) -> bytes:
            return self.read_at(start + offset, max(0, min(count, end - start - offset)))

        return Content(read_at, end - start, is_streamed=self.is_streamed)

    def with_header(self, header: bytes) -> "Content":
        """The same bytes, with the first ones replaced."""

        def read_at(offset: int, count: int) -> bytes:
            replaced = header[offset : offset + count]
            return replaced + self.read_at(offset + len(replaced), count - len(replaced))

        return Content(read_at, self.size, is_streamed=self.is_streamed)


def cached_by_file(scan: Callable[[Content], _Finding]) -> Callable[[Content], _Finding]:
    """Caches the scan of a large file, which is opened again for each of its segments."""
    findings: dict[tuple[int, ...], _Finding] = {}

    @functools.wraps(scan)
    def scan_once(content: Content) -> _Finding:
        if content.descriptor is None or content.size < _LEAST_CACHED_BYTES:
            return scan(content)
        status = os.fstat(content.descriptor)
        version = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
        if len(findings) > _MOST_CACHED_FILES:
            findings.clear()
        finding = findings.get(version)
        if finding is None:
            finding = findings[version] = scan(content)
        return finding

    return scan_once


class Reader:
    """A file object over a `Content`. It has no name, so a decoder can open nothing beside it."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._position = 0

    def read(self, count: int) -> bytes:
        """The next bytes, which are fewer than `count` only at the end."""
        if self._position >= self._content.size:
            return b""
        try:
            found = self._content.read_at(self._position, count)
        except ReadingStopped:  # An error cannot pass through a decoder's C code.
            self._position = self._content.size
            return b""
        self._position += len(found)
        return found

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves as a file does, and returns the new position."""
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._content.size}
        self._position = max(0, origins[whence] + offset)
        return self._position

    def tell(self) -> int:
        """Returns the current position."""
        return self._position


class Spool:
    """A temporary file without a name, which lasts as long as anything reads from it."""

    def __init__(self) -> None:
        with _writing_temporary_file():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, content: bytes) -> None:
        """Raises `NoTemporarySpace` if the disk is full."""
        with _writing_temporary_file():
            while content:
                written = os.pwrite(self._file.fileno(), content, self.size)
                self.size += written
                content = content[written:]

    def append_stream(self, stream: IO[bytes]) -> None:
        """Appends all that is left of an open file."""
        while content := stream.read(_COPY_BYTES):
            self.append(content)

    def read_at(self, offset: int, count: int) -> bytes:
        """Returns up to `count` bytes from an offset."""
        return os.pread(self._file.fileno(), count, offset)

    def content(self, *, is_streamed: bool) -> Content:
        """Returns all the bytes that have been appended."""
        return Content(self.read_at, self.size, is_streamed=is_streamed)


@contextmanager
def _writing_temporary_file() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NoTemporarySpace(
            f"Cannot keep audio in a temporary file in {tempfile.tempdir or 'TMPDIR'}: "
            f"{error.strerror}. Make room there, or set TMPDIR to another directory."
        ) from None


def content_of_bytes(content: bytes) -> Content:
    """Wraps bytes in memory, without copying them."""
    return Content(lambda offset, count: content[offset : offset + count], len(content))


def content_of_descriptor(descriptor: int) -> Content:
    """Wraps a regular file, which must stay open while it is read."""
    size = os.fstat(descriptor).st_size
    return Content(lambda offset, count: os.pread(descriptor, count, offset), size, descriptor)


# A stream can be read only once, so its copy is kept for as long as the stream object lives.
_COPIES: "weakref.WeakKeyDictionary[IO[bytes], Content]" = weakref.WeakKeyDictionary()
_SEEKING = threading.Lock()


def content_of_file(file: IO[bytes]) -> Content:
    """Wraps the rest of an open file. A file that can seek keeps its position."""
    if not isinstance(file.read(0), bytes):
        raise InputError("The audio file is open as text. Open it with the mode 'rb'.")
    if not (hasattr(file, "seekable") and file.seekable()):
        if not isinstance(file, io.IOBase):
            return _copy(file, is_streamed=True)
        if file not in _COPIES:
            _COPIES[file] = _copy(file, is_streamed=True)
        return _COPIES[file]
    start = file.tell()
    if not isinstance(file, io.BytesIO | io.FileIO | io.BufferedReader | io.BufferedRandom):
        copy = _copy(file, is_streamed=False)  # Seeking is slow in a compressed or remote file.
        file.seek(start)
        return copy

    def read_at(offset: int, count: int) -> bytes:
        with _SEEKING:
            file.seek(start + offset)
            found = file.read(count)
            file.seek(start)
        return found

    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    return Content(read_at, size)


def _copy(file: IO[bytes], *, is_streamed: bool) -> Content:
    spool = Spool()
    spool.append_stream(file)
    return spool.content(is_streamed=is_streamed)
