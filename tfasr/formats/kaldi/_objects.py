"""One Kaldi matrix, vector or integer vector, binary or text.

kaldiio decodes the binary matrices, but only after their sizes have been checked here: by itself
it unpickles some entries, shortens truncated ones, and misreads posteriors and some text.
"""

import io
import math
import struct
from typing import Any

import numpy as np
from kaldiio import matio

from tfasr._errors import InputError

_PLAIN = {b"FM": (4, 2), b"DM": (8, 2), b"FV": (4, 1), b"DV": (8, 1)}  # Bytes a value, and rank.
_COMPRESSED = {b"CM": 1, b"CM2": 2, b"CM3": 1}
_FOREIGN = {
    b"RIF": "audio",
    b"fLa": "audio",
    b"AUD": "audio",
    b"PKL": "a pickle",
    b"NPY": "NumPy data",
}
_POSTERIORS = "it holds posteriors, which tfasr does not read. Give alignments, as from ali-to-pdf"
_LARGEST = 1e30  # Stands for infinity in text, which Kaldi cannot read back.


def read_object(stream: Any) -> np.ndarray:
    """Reads the object at the position of a buffered stream. Integers come as int32."""
    if not (first := stream.read(1)):
        raise InputError("the file ends before it")
    if first != b"\0":
        return _read_text(stream, first if first == b"\n" else first + _line(stream))
    if _exactly(stream, 1) != b"B":
        raise InputError("it is not a Kaldi object")
    if (kind := _exactly(stream, 1)) == b"\4":
        return _read_integers(stream)
    while len(kind) < 5 and (letter := _exactly(stream, 1)) != b" ":
        kind += letter
    if kind in _PLAIN:
        width, rank = _PLAIN[kind]
        header = _exactly(stream, 5 * rank)
        shape, extra = struct.unpack("<" + "xi" * rank, header), 0
        if set(header[::5]) != {4}:
            raise InputError("its header is damaged")
    elif kind in _COMPRESSED:
        header, width = _exactly(stream, 16), _COMPRESSED[kind]
        shape = struct.unpack("<8xii", header)
        extra = 8 * shape[1] if kind == b"CM" else 0
    else:
        raise InputError(f"its type is {kind.decode('latin-1')!r}, not a matrix or a vector")
    if min(shape) < 0:
        raise InputError(f"it claims the shape {shape}")
    body = _exactly(stream, width * math.prod(shape) + extra)
    return matio.read_matrix_or_vector(io.BytesIO(b"\0B" + kind + b" " + header + body))


def encode_object(array: np.ndarray, *, text: bool) -> bytes:
    """A float matrix, which Kaldi can read even if it holds infinities."""
    array = np.clip(array, -_LARGEST, _LARGEST) if array.size else np.zeros((0, 0), array.dtype)
    buffer = io.BytesIO()
    if not text:
        matio.write_array(buffer, array)
    elif array.size:
        matio.write_array_ascii(buffer, array, digit=".9g")
    else:
        buffer.write(b" [ ]\n")
    return buffer.getvalue()


def _exactly(stream: Any, count: int) -> bytes:
    """Reads in pieces, so that a size which a header only claims is never allocated."""
    pieces, missing = [], count
    while missing and (piece := stream.read(min(missing, 1 << 24))):
        pieces.append(piece)
        missing -= len(piece)
    if missing:
        raise InputError(f"it is cut short by {missing} bytes")
    return b"".join(pieces)


def _line(stream: Any) -> bytes:
    line = stream.readline(1 << 26)
    if len(line) == 1 << 26:
        raise InputError("it is not a Kaldi object")
    return bytes(line)


def _read_integers(stream: Any) -> np.ndarray:
    (count,) = struct.unpack("<i", _exactly(stream, 4))
    if count < 0 or (count and stream.peek(1)[:1] not in (b"\4", b"")):
        raise InputError("it is a single integer, not a vector")
    items = np.frombuffer(_exactly(stream, 5 * count), [("size", "u1"), ("value", "<i4")])
    if (items["size"] != 4).any():
        raise InputError("it is not a vector of 32-bit integers")
    if stream.peek(1)[:1] == b"\4":  # Posteriors begin like a vector, but go on.
        raise InputError(_POSTERIORS)
    return items["value"].astype(np.int32)


def _read_text(stream: Any, line: bytes) -> np.ndarray:
    if foreign := _FOREIGN.get(line[:3]):
        raise InputError(f"it holds {foreign}, not a matrix or a vector")
    line = line.strip().removeprefix(b"\xef\xbb\xbf").strip()
    if line.count(b"[") > 1:
        raise InputError(_POSTERIORS)
    if not line.startswith(b"["):
        return _numbers(line, np.int32)
    if line.endswith(b"]"):
        return _numbers(line[1:-1], np.float64)
    lines = [line[1:]]
    while not lines[-1].endswith(b"]"):
        if not (line := _line(stream)):
            raise InputError("it is cut short: its closing ] is missing")
        lines.append(line.strip())
    rows = [_numbers(row, np.float64) for line in lines if (row := line.removesuffix(b"]")).strip()]
    if len({len(row) for row in rows}) > 1:
        raise InputError("its rows differ in length")
    return np.array(rows) if rows else np.zeros((0, 0))


def _numbers(text: bytes, dtype: type) -> np.ndarray:
    try:
        return np.array(text.decode().split(), dtype)
    except (ValueError, OverflowError):
        kind = "integers" if dtype is np.int32 else "numbers"
        raise InputError(f"{text[:40].decode('latin-1')!r} is not a row of {kind}") from None
