"""Sphinx-3's `mixture_weights`: `[senones, streams, gaussians]` counts or probabilities."""

import math
import re
import struct

import numpy as np

from tfasr._errors import InputError

_MARK = 0x11223344
_HEADER = b"s3\nversion 1.0\nchksum0 yes\n      endhdr\n"
_HEADER_END = re.compile(rb"^ *(endhdr|\*end_comment\*)\n", re.MULTILINE)
_LONGEST_HEADER = 1 << 16


def is_sphinx3(content: bytes) -> bool:
    """Whether this begins like a Sphinx-3 model file. A sendump begins with a binary number."""
    return b"\0" not in content[:4]


def read_sphinx3_header(content: bytes) -> tuple[int, str, bool]:
    """The position after the order mark, the byte order, and whether there is a checksum."""
    if not (end := _HEADER_END.search(content, 0, _LONGEST_HEADER)):
        raise InputError("its text header does not end")
    mark = content[end.end() : end.end() + 4]
    if not (order := {struct.pack(f"{endian}I", _MARK): endian for endian in "<>"}.get(mark)):
        raise InputError("its byte-order mark is missing")
    checked = content.startswith(b"s3\n") and re.search(
        rb"^\s*chksum0\s", content[: end.start()], re.M
    )
    return end.end() + 4, order, bool(checked)


def decode_mixture_weights(content: bytes) -> np.ndarray:
    """The float32 values, once the size and the checksum are verified."""
    start, order, checked = read_sphinx3_header(content)
    if len(content) < start + 16:
        raise InputError("it ends before its shape")
    *shape, count = struct.unpack_from(f"{order}4I", content, start)
    if not count or count != math.prod(shape):
        raise InputError(f"it claims the shape {tuple(shape)} but {count} values")
    if len(content) != (size := start + 16 + 4 * count + 4 * checked):
        raise InputError(f"it has {len(content)} bytes, but the shape {tuple(shape)} needs {size}")
    words = np.frombuffer(memoryview(content)[start:], f"{order}u4")
    if checked and _checksum(words[:-1]) != words[-1]:
        raise InputError("its checksum is wrong")
    return words[4 : 4 + count].view(f"{order}f4").astype(np.float32).reshape(shape)


def encode_mixture_weights(weights: np.ndarray) -> bytes:
    """Little-endian, with a checksum."""
    values = np.ascontiguousarray(weights, "<f4").ravel().view("<u4")
    words = np.concatenate([np.array([*weights.shape, weights.size], "<u4"), values])
    return (
        _HEADER + struct.pack("<I", _MARK) + words.tobytes() + struct.pack("<I", _checksum(words))
    )


def _checksum(words: np.ndarray) -> int:
    total = 0
    for part in np.array_split(words, len(words) // 65536 + 1):
        for word in part.tolist():
            total = ((total << 20 | total >> 12) + word) & 0xFFFFFFFF
    return total
