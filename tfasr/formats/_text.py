"""The one reader of text files that people type or save."""

import codecs
import gzip
import io
import logging
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input

_LOG = logging.getLogger(__name__)
_MAX_LINE_CHARACTERS = 1 << 24
_ASCII_SPACE = " \t\n\r\f\v"
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))  # Order mark, zero space, DOS end mark.


def read_lines(
    path: PathLike, *, content: bytes | None = None, verbatim: bool = False
) -> Iterator[tuple[str, str]]:
    """Yields `("file:line", text)` for each line that is not blank, without its outer spaces.

    The file may be gzipped, and in UTF-8 or, with a byte-order mark, UTF-16 or UTF-32. A line that
    is not UTF-8 is read as Windows-1252, with a warning.

    Args:
        path: The file.
        content: Its bytes, if they have been read already.
        verbatim: Strip only ASCII white space, for formats whose words may hold any other.
    """
    note_input(path)
    try:
        with ExitStack() as stack:
            stream: Any = io.BufferedReader(io.BytesIO(content or b""))
            if content is None:
                stream = stack.enter_context(Path(path).open("rb"))
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(gzip.open(stream))
            text = io.TextIOWrapper(stream, _encoding(stream.peek(4)), errors="surrogateescape")
            for where, line in _lines(stack.enter_context(text), path):
                if verbatim:
                    line = line.lstrip("\ufeff").strip(_ASCII_SPACE + "\x1a")
                else:
                    line = line.translate(_INVISIBLE).strip()
                if line:
                    yield where, line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"


def _lines(text: io.TextIOWrapper, path: PathLike) -> Iterator[tuple[str, str]]:
    warned = False
    for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE_CHARACTERS), ""), 1):
        where = f"{path}:{number}"
        if "\0" in line or len(line) == _MAX_LINE_CHARACTERS:
            raise InputError(f"{where}: this is not a text file. Save it as UTF-8 text.")
        if not line.isascii():
            try:
                line.encode()
            except UnicodeEncodeError:
                line = line.encode(errors="surrogateescape").decode("cp1252")
                if not warned:
                    _LOG.warning("%s is not UTF-8; reading it as Windows-1252.", where)
                warned = True
        yield where, line


def ascii_split(line: str) -> list[str]:
    """Splits at ASCII white space only, so that a word may hold a no-break space."""
    return line.split() if line.isascii() else re.findall(f"[^{_ASCII_SPACE}]+", line)


def read_keyed(path: PathLike) -> dict[str, str]:
    """Reads lines of `key rest`, such as Kaldi's `text` and `wav.scp`. `rest` may be empty."""
    return keyed(read_lines(path))


def keyed(lines: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The same for lines from `read_lines`."""
    table: dict[str, str] = {}
    for where, line in lines:
        key, *rest = line.split(maxsplit=1)
        if (key := unicodedata.normalize("NFC", key)) in table:
            raise InputError(f"{where}: {key} appears twice. Each id needs one line.")
        table[key] = "".join(rest)
    return table


def as_id(name: str) -> str:
    """Makes an id, which is one word, from a name such as a file's."""
    return "_".join(unicodedata.normalize("NFC", name).split())


def find_file(name: str, *folders: Path) -> Path:
    """Looks for `name` in each folder and then in the current one, in either Unicode form.

    Returns:
        The first path that exists, or else the first that was tried.
    """
    forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    tried = [folder / form for folder in (*folders, Path()) for form in forms]
    return next((path for path in tried if _exists(path)), tried[0])


def file_signature(location: str) -> str:
    """A file's size and time of change, or nothing if `location` is not a file."""
    try:
        status = Path(location).stat()
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A name that is too long, for one.
        return False
