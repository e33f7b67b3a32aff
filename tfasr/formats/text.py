"""The one reader of text files that people type or save."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import webencodings

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input

Line = tuple[str, str]  # "file:number", and the text.

_BLOCK_BYTES = 1 << 16
_MAX_LINE_CHARACTERS = 1 << 24
_ASCII_SPACE = " \t\n\r\f\v"
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\x1a"))  # Order mark, zero space, DOS end mark.
# Ids may hold times such as 10:30, and "Smith,_Ann" is the id of a file named "Smith, Ann".
_KEY_AND_SEPARATOR = re.compile(r"(.+?)([;|]|,(?!_)|[:=](?=[^\W\d]))")


def read_lines(
    path: PathLike, *, content: bytes | None = None, verbatim: bool = False
) -> Iterator[Line]:
    """Yields `("file:line", text)` for each line that is not blank, without its outer spaces.

    The file may be gzipped. It must be UTF-8, or UTF-16 with a byte-order mark.

    Args:
        path: The file.
        content: Its bytes, if they have been read already.
        verbatim: Strip only ASCII white space, for formats whose words may hold any other.
    """
    for where, line in _decoded_lines(path, content):
        if verbatim:
            line = line.lstrip("\ufeff").strip(_ASCII_SPACE + "\x1a")
        else:
            line = line.translate(_INVISIBLE).strip()
        if line:
            yield where, line


def read_unstripped_lines(path: PathLike) -> Iterator[Line]:
    """As `read_lines`, for tables, in which a tab at either end of a line marks an empty cell."""
    for where, line in _decoded_lines(path, None):
        visible = line.translate(_INVISIBLE)
        if visible.strip():
            yield where, visible


def read_all_lines(path: PathLike) -> list[Line]:
    """Returns every line with its outer spaces, for files in which a blank line has a meaning."""
    lines = [(where, line.translate(_INVISIBLE)) for where, line in _decoded_lines(path, None)]
    return lines if lines[-1][1] else lines[:-1]  # The last newline begins no line.


def _decoded_lines(path: PathLike, content: bytes | None) -> Iterator[Line]:
    note_input(path)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    number, unfinished = 1, ""
    try:
        texts, _ = webencodings.iter_decode(_blocks(path, content), "utf-8", errors="strict")
        for text in texts:
            if "\0" in text or len(unfinished) > _MAX_LINE_CHARACTERS:
                raise InputError(f"{path} is not a text file in UTF-8. Save it as UTF-8 text.")
            if "\x1b" in text:
                number += text.count("\n", 0, text.index("\x1b"))
                raise InputError(
                    f"{path}:{number} holds an escape code, as for a terminal's colours. "
                    "Save it as plain UTF-8 text."
                )
            *lines, unfinished = (unfinished + newlines.decode(text)).split("\n")
            for line in lines:
                yield f"{path}:{number}", line
                number += 1
        yield f"{path}:{number}", unfinished
    except UnicodeDecodeError as error:
        number += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{path}:{number}: this is not UTF-8 text. Save the file as UTF-8, or convert it with "
            "`iconv -f ITS_ENCODING -t UTF-8`."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def _blocks(path: PathLike, content: bytes | None) -> Iterator[bytes]:
    with ExitStack() as stack:
        stream: Any = io.BufferedReader(io.BytesIO(content or b""))
        if content is None:
            stream = stack.enter_context(Path(path).open("rb"))
        if stream.peek(2)[:2] == b"\x1f\x8b":
            stream = stack.enter_context(gzip.open(stream))
        while block := stream.read(_BLOCK_BYTES):
            yield block


def ascii_split(line: str) -> list[str]:
    """Splits at ASCII white space only, so that a word may hold a no-break space."""
    return line.split() if line.isascii() else re.findall(f"[^{_ASCII_SPACE}]+", line)


def read_keyed(path: PathLike) -> dict[str, str]:
    """Reads lines of `key rest`, such as Kaldi's `text` and `wav.scp`. `rest` may be empty."""
    return keyed(read_lines(path))


def keyed(lines: Iterable[Line]) -> dict[str, str]:
    """Parses lines of `key rest` that come from `read_lines`. `rest` may be empty."""
    table: dict[str, str] = {}
    path = ""
    for where, line in lines:
        path = path or where.rpartition(":")[0] or where
        key, *rest = line.split(maxsplit=1)
        if (key := unicodedata.normalize("NFC", key)) in table:
            raise InputError(f"{where}: {key} appears twice. Each id needs one line.")
        table[key] = "".join(rest)
    check_separator(path, table, "id")
    return table


def check_separator(path: PathLike, keys: Collection[str], noun: str) -> None:
    """Refuses a file whose first column ends at a comma or the like, and not at white space.

    Args:
        path: The file.
        keys: What stands before the first white space of each line.
        noun: What the message calls a key.
    """
    matches = list(filter(None, map(_KEY_AND_SEPARATOR.match, keys)))
    true_keys = {match[1] for match in matches}
    if 2 * len(true_keys) > len(keys):
        example = matches[-1]
        raise InputError(
            f"{path} has `{example[2]}` after each {noun}, as in `{example.string[:80]}`. "
            "Put a space or a tab there instead."
        )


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


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A name that is too long, for one.
        return False
