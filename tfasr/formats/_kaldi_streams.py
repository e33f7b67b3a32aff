"""Kaldi's extended file names: `file`, `file:offset`, `-`, `command |` and `| command`."""

import gzip
import re
import signal
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from tfasr._errors import InputError
from tfasr.formats._output import open_output


def split_offset(name: str) -> tuple[str, int]:
    """Splits `file:123`. A name without an offset has offset 0."""
    match = re.fullmatch(r"(.+):(\d{1,18})", name)
    return (match[1], int(match[2])) if match else (name, 0)


@contextmanager
def open_source(name: str, *, allow_pipes: bool) -> Iterator[IO[bytes]]:
    """Opens `name` for reading. A command that fails is an error, whatever it printed."""
    try:
        if name.endswith("|"):
            with _command(name[:-1], allow_pipes=allow_pipes, writing=False) as stream:
                yield stream
        elif name == "-":
            yield sys.stdin.buffer
        else:
            path, offset = split_offset(name)
            with Path(path).open("rb") as file:
                gzipped = path.endswith(".gz") and file.peek(2)[:2] == b"\x1f\x8b"
                stream = cast(IO[bytes], gzip.open(file)) if gzipped else file  # noqa: SIM115
                if offset:
                    stream.seek(offset)
                yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', 0) or error}.") from None


@contextmanager
def open_sink(name: str, *, allow_pipes: bool) -> Iterator[IO[bytes]]:
    """Opens `name` for writing. A file appears when the block ends without an error."""
    if name.startswith("|"):
        with _command(name[1:], allow_pipes=allow_pipes, writing=True) as stream:
            yield stream
    elif name.endswith(".gz"):
        with open_output(name) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
            yield cast(IO[bytes], packed)
    else:
        with open_output(name) as file:
            yield file


@contextmanager
def _command(command: str, *, allow_pipes: bool, writing: bool) -> Iterator[IO[bytes]]:
    command = command.strip()
    if not allow_pipes:
        raise InputError(f"`{command}` is a command, and commands are off. Pass --allow_pipes.")
    with tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", command],
            stdin=subprocess.PIPE if writing else subprocess.DEVNULL,
            stdout=None if writing else subprocess.PIPE,
            stderr=messages,
        )
        stream = cast(IO[bytes], process.stdin if writing else process.stdout)
        fault: Exception | None = None
        try:
            yield stream
        except (InputError, BrokenPipeError) as error:
            fault = error  # The command's own failure, if it failed, explains more.
        finally:
            with suppress(BrokenPipeError):
                stream.close()
            status = process.wait()
        if status not in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE):
            messages.seek(max(messages.tell() - 500, 0))
            said = messages.read().decode(errors="replace").strip() or "no message"
            raise InputError(f"The command `{command}` ended with status {status}: {said}")
        if fault:
            raise fault
