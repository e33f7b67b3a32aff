"""Reading Kaldi's tables: `ark:` and `scp:`, with their options, ranges, gzip and pipes."""

import hashlib
import logging
import re
import tempfile
import threading
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import note_input
from tfasr._storage.streams import (
    check_command,
    files_named,
    is_opaque,
    open_source,
    portable_signature,
    source_signature,
    split_offset,
)
from tfasr.formats.kaldi._objects import read_object
from tfasr.formats.text import find_file, keyed, read_lines

_LOG = logging.getLogger(__name__)
# Only `p` matters here. The others are promises and hints that change no value.
_READ_OPTIONS = {"b", "t", "o", "no", "s", "ns", "cs", "ncs", "p", "np", "bg"}
_RANGE = re.compile(r"(.*)\[(:|\d+:\d+)(?:,(:|\d+:\d+))?\]")
_ROWS_PAST_THE_END = 2
_LONGEST_KEY = 4096


def read_table(rspecifier: str, *, allow_pipes: bool = False) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the keys and arrays of a Kaldi table of matrices, vectors or integer vectors.

    With the option `p`, entries of an `scp` that cannot be read are skipped with a warning, and
    a damaged archive ends at the damage. A command in `rspecifier` always runs. One that an entry
    of an `scp` holds runs only with `allow_pipes`.

    Raises:
        InputError: for damage, a failed command, or objects of any other kind.
    """
    kind, options, name = _parse(rspecifier)
    if kind == "ark":
        yield from _read_archive(name, permissive="p" in options)
        return
    for key, location in _read_script(name, allow_pipes).items():
        try:
            array = read_location(key, location, allow_pipes)
        except InputError as error:
            if "p" not in options:
                raise
            _LOG.warning("Skipped: %s", error)
        else:
            yield key, array


def check_rspecifier(rspecifier: str) -> None:
    """Refuses a malformed rspecifier or a missing file, and notes the files as inputs."""
    name = _parse(rspecifier)[2]
    for path in files_named(name) if name != "-" else ():
        if not path.exists():
            raise InputError(f"Cannot read {path}: there is no such file.")
        note_input(path)


def read_location(key: str, location: str, allow_pipes: bool) -> np.ndarray:
    """Reads what one line of an `scp` points to."""
    ranged = _RANGE.fullmatch(location)
    try:
        with open_source(ranged[1] if ranged else location, allow_pipes=allow_pipes) as stream:
            array = read_object(stream)
        return _cut(array, ranged[2], ranged[3] or ":") if ranged else array
    except InputError as error:
        raise InputError(f"Cannot read {key} from {location}: {str(error).rstrip('.')}.") from None


def resolve(location: str, listing: Path) -> str:
    """A relative path that is not in the current folder is tried beside its list."""
    path = split_offset(_without_range(location))[0]
    if path.endswith("|") or not (found := find_file(path, Path(), listing.parent)).exists():
        return location
    return f"{found}{location[len(path) :]}"


class Table(Mapping[str, np.ndarray]):
    """Looks arrays up by key. An archive is copied to a temporary file, not held in memory."""

    def __init__(self, source: str | dict[str, str], *, allow_pipes: bool) -> None:
        """`source` is an rspecifier, or each key's location."""
        self._allow_pipes, self._spool = allow_pipes, tempfile.TemporaryFile()  # noqa: SIM115
        self._entries: dict[str, Any] = {}
        self._lock = threading.Lock()
        if isinstance(source, dict):
            _check_commands(source, allow_pipes, "The list of tables")
            self._entries = source
            return
        kind, options, name = _parse(source)
        if kind == "scp" and "p" not in options:
            self._entries = _read_script(name, allow_pipes)
            return
        for key, array in read_table(source, allow_pipes=allow_pipes):
            if key in self._entries:
                raise InputError(f"{source} holds {key} twice.")
            self._entries[key] = self._spool.tell(), hashlib.sha256(array.tobytes()).hexdigest()
            np.save(self._spool, array, allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __getitem__(self, key: str) -> np.ndarray:
        if isinstance(entry := self._entries[key], str):
            return read_location(key, entry, self._allow_pipes)
        with self._lock:
            self._spool.seek(entry[0])
            return np.asarray(np.load(self._spool, allow_pickle=False))

    def signature(self, key: str) -> str:
        """The entry, with the size and date of its file. It is empty for a missing key."""
        if isinstance(entry := self._entries.get(key, ""), str):
            return entry and entry + portable_signature(_without_range(entry))
        return str(entry[1])

    def stamp(self, key: str) -> str:
        """Changes when the entry's file does, or when another file takes its name."""
        entry = self._entries.get(key)
        return source_signature(_without_range(entry)) if isinstance(entry, str) else ""

    def is_opaque(self, key: str) -> bool:
        """Whether the entry can change while its signature does not."""
        return isinstance(entry := self._entries.get(key), str) and is_opaque(_without_range(entry))

    def close(self) -> None:
        """Deletes the temporary file."""
        self._spool.close()


def as_matrix(key: str, array: np.ndarray) -> np.ndarray:
    """Finite float32 `[time, dim]`. Text that is on one line is one row."""
    if array.dtype.kind != "f":
        raise InputError(f"{key} is a vector of integers, where a matrix is needed.")
    if not (np.abs(array) <= np.finfo(np.float32).max).all():
        raise InputError(f"{key} holds values that are NaN or infinite.")
    rows = array if array.ndim == 2 else array.reshape(min(array.size, 1), array.size)
    return rows.astype(np.float32)


def as_labels(key: str, array: np.ndarray, limit: int) -> np.ndarray:
    """`[time]` integers from 0 to `limit - 1`."""
    if array.ndim != 1 or (array != np.round(array)).any():
        raise InputError(f"{key} is not a vector of integer labels.")
    if len(wrong := array[(array < 0) | (array >= limit)]):
        raise InputError(
            f"{key} has the label {wrong[0]:g}, but labels must be from 0 to {limit - 1}. "
            "Transition ids need ali-to-pdf first."
        )
    return array.astype(np.int64)


def _without_range(location: str) -> str:
    return ranged[1] if (ranged := _RANGE.fullmatch(location)) else location


def _parse(rspecifier: str) -> tuple[str, set[str], str]:
    prefix, _, name = rspecifier.strip().partition(":")
    options = {option.strip() for option in prefix.split(",")}
    kinds = options & {"ark", "scp"}
    if len(kinds) != 1 or options - kinds - _READ_OPTIONS or not name.strip():
        raise InputError(
            f"`{rspecifier}` is not a Kaldi rspecifier, such as ark:FILE, scp:FILE or "
            "`ark:COMMAND |`."
        )
    return kinds.pop(), options, name.strip()


def _read_script(name: str, allow_pipes: bool) -> dict[str, str]:
    if name == "-" or name.endswith("|"):
        with open_source(name, allow_pipes=True, standard_input=True) as stream:
            lines = [
                (f"{name}:{n}", raw.decode(errors="replace").strip())
                for n, raw in enumerate(stream, 1)
            ]
        script = keyed(line for line in lines if line[1])
    else:
        script = {k: v and resolve(v, Path(name)) for k, v in keyed(read_lines(name)).items()}
    if empty := [key for key, location in script.items() if not location]:
        raise InputError(f"{name}: {empty[0]} has no location.")
    _check_commands(script, allow_pipes, name)
    return script


def _check_commands(locations: Mapping[str, str], allow_pipes: bool, listing: str) -> None:
    """Refuses the whole list at once, where a failure of each entry might only be skipped."""
    for key, location in locations.items():
        try:
            check_command(_without_range(location), allow_pipes=allow_pipes)
        except InputError as error:
            raise InputError(f"{listing}, entry {key}: {error}") from None


def _read_archive(name: str, *, permissive: bool) -> Iterator[tuple[str, np.ndarray]]:
    count = 0
    try:
        with open_source(name, allow_pipes=True, standard_input=True) as stream:
            while key := _read_key(stream, name):
                try:
                    array = read_object(stream)
                except InputError as error:
                    raise InputError(f"Cannot read {key} from {name}: {error}.") from None
                count += 1
                yield key, array
    except InputError as error:
        if not (permissive and count):
            raise
        _LOG.warning("%s Only the %d entries before that are used.", error, count)


def _read_key(stream: Any, name: str) -> str:
    """Reads up to the object, or returns "" at the end."""
    key = b""
    while byte := stream.peek(1)[:1]:
        if key and byte in b"\r\n":  # An empty integer vector, whose space was trimmed.
            break
        stream.read(1)
        if not byte.isspace():
            key = (key + byte).removeprefix(b"\xef\xbb\xbf")
        elif key:
            break
        if (byte < b" " and not byte.isspace()) or len(key) > _LONGEST_KEY:
            raise InputError(f"{name} is not a Kaldi archive, or is damaged: a key is not text.")
    return unicodedata.normalize("NFC", key.decode(errors="replace"))


def _cut(matrix: np.ndarray, rows: str, columns: str) -> np.ndarray:
    """Ranges include both ends."""
    if matrix.ndim != 2:
        raise InputError("a range needs a matrix")
    slices = []
    for text, size, slack in zip(
        (rows, columns), matrix.shape, (_ROWS_PAST_THE_END, 0), strict=True
    ):
        first, last = (0, size - 1) if text == ":" else map(int, text.split(":"))
        if text != ":" and not (first <= last < size + slack and first < size):
            raise InputError(f"the range {text} lies outside its shape {matrix.shape}")
        slices.append(slice(first, last + 1))
    return matrix[tuple(slices)]
