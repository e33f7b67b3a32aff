"""Kaldi's extended file names: `file`, `file:offset`, `-`, `command |` and `| command`."""

import glob
import gzip
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from tfasr._errors import InputError
from tfasr._storage._atomic import open_output
from tfasr._storage._overwriting import note_input

_SCRIPTS = (".sh", ".py", ".pl")
_SECONDS_FOR_LAST_MESSAGES = 2  # A process that the command left behind may keep the pipe open.


def split_offset(name: str) -> tuple[str, int]:
    """Splits `file:123`. A name without an offset has offset 0."""
    match = re.fullmatch(r"(.+):(\d{1,18})", name)
    return (match[1], int(match[2])) if match else (name, 0)


@contextmanager
def open_source(
    name: str, *, allow_pipes: bool, standard_input: bool = False
) -> Iterator[IO[bytes]]:
    """Opens `name` for reading. A command that fails is an error, whatever it printed.

    A command inherits this process's standard input only with `standard_input`.
    """
    for file_name in files_named(name):
        note_input(file_name)
    try:
        if name.endswith("|"):
            check_command(name, allow_pipes=allow_pipes)
            with _command(name[:-1], writing=False, standard_input=standard_input) as stream:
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
def open_sink(name: str) -> Iterator[IO[bytes]]:
    """Opens `name` for writing. A file appears when the block ends without an error."""
    if name.startswith("|"):
        with _command(name[1:], writing=True) as stream:
            yield stream
    elif name.endswith(".gz"):
        with open_output(name) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
            yield cast(IO[bytes], packed)
    else:
        with open_output(name) as file:
            yield file


def check_command(location: str, *, allow_pipes: bool) -> None:
    """Refuses a location that was found in a file and is a command, unless those are allowed."""
    if location.endswith("|") and not allow_pipes:
        command = location[:-1].strip()
        shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in command)
        raise InputError(
            f"`{shown}` is a command that was found inside a file, so it was not run. "
            "If you trust that file, pass --allow_pipes."
        )


def files_named(location: str) -> list[Path]:
    """The file at `location` or, for a command, the files that its arguments name."""
    if not location.endswith("|"):
        return [Path(split_offset(location)[0])]
    location = re.sub(r">+\s*[^\s|&;]+", " ", location)  # What it writes is no input.
    words = re.split(r"""[\s|&;<>()=:,'"`]+""", location)
    with suppress(ValueError):
        words += [*(quoted := shlex.split(location)), *(re.split("[=:]", w)[-1] for w in quoted)]
    patterns = dict.fromkeys(os.path.expandvars(os.path.expanduser(word)) for word in words if word)  # noqa: PTH111
    found = (name for word in patterns for name in (word, *sorted(glob.glob(word))))  # noqa: PTH207
    return [Path(name) for name in dict.fromkeys(found) if file_signature(name)]


def portable_signature(location: str) -> str:
    """The sizes and dates of the files that `location` names, which copies of them share."""
    return " ".join(file_signature(str(path)) for path in files_named(location))


def source_signature(location: str) -> str:
    """Changes when a file that `location` names does, or when another file takes its name."""
    signatures = []
    for path in files_named(location):
        with suppress(OSError, ValueError):
            status = path.stat()
            signatures.append(f"{status.st_ino} {status.st_size} {status.st_ctime_ns}")
    return " ".join(signatures)


def file_signature(location: str) -> str:
    """A file's size and time of change, or nothing if `location` is not a file."""
    try:
        status = Path(location).stat()
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def is_opaque(location: str) -> bool:
    """Whether this is a command that names no data, so that only running it shows a change."""
    if not location.endswith("|"):
        return False
    programs = {Path(part.split()[0]) for part in re.split("[|&;]", location) if part.strip()}
    return all(p in programs or p.suffix in _SCRIPTS for p in files_named(location))


@contextmanager
def _command(command: str, *, writing: bool, standard_input: bool = False) -> Iterator[IO[bytes]]:
    """Runs a command. What it prints to standard error is shown as it comes, as in Kaldi."""
    command = command.strip()
    process = subprocess.Popen(
        ["bash", "-o", "pipefail", "-c", command],
        stdin=subprocess.PIPE if writing else None if standard_input else subprocess.DEVNULL,
        stdout=None if writing else subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    last_lines: deque[str] = deque(maxlen=5)
    relay = threading.Thread(target=_relay, args=(process.stderr, last_lines), daemon=True)
    relay.start()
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
        relay.join(_SECONDS_FOR_LAST_MESSAGES)
    if status not in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE):
        said = " ".join(" ".join(last_lines).split())[-500:] or "no message"
        raise InputError(f"The command `{command}` ended with status {status}: {said}")
    if fault:
        raise fault


def _relay(messages: IO[bytes], last_lines: deque[str]) -> None:
    with messages:
        for line in iter(lambda: messages.readline(1 << 16), b""):
            last_lines.append(line.decode(errors="replace"))
            with suppress(OSError, ValueError):  # The command must not block if nobody listens.
                print(last_lines[-1], end="", file=sys.stderr, flush=True)
