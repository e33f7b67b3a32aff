"""Messages between tfasr and RASR's embedded Python, whose versions may differ.

A message is the marker, the length of a JSON header, the header, and the raw little-endian bytes of
the arrays that the header lists.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

_MARKER = b"TFA1"
_PREFIX = struct.Struct("<4sI")
_TYPES = {"f": "<f4", "i": "<i4", "u": "<i4"}
_MAX_HEADER_BYTES, _MAX_ARRAY_BYTES = 1 << 20, 1 << 32


def encode(message: dict[str, Any]) -> bytes:
    """Floats travel as float32 arrays, and integers as int32."""
    arrays = {
        name: np.ascontiguousarray(value, _TYPES[value.dtype.kind])
        for name, value in message.items()
        if isinstance(value, np.ndarray)
    }
    fields = {name: value for name, value in message.items() if name not in arrays}
    listed = [(name, array.dtype.kind, array.shape) for name, array in arrays.items()]
    header = json.dumps([fields, listed]).encode()
    parts = [_PREFIX.pack(_MARKER, len(header)), header, *(a.tobytes() for a in arrays.values())]
    return b"".join(parts)


def decode(receive: Callable[[int], bytes]) -> dict[str, Any]:
    """Reads one message. `receive(n)` returns up to n bytes, and none once the peer is gone.

    Raises:
        EOFError: if the peer is gone.
        ValueError: if what came is not a message.
    """

    def exactly(count: int, limit: int) -> bytearray:
        if not 0 <= count <= limit:
            raise ValueError(f"a message claims {count} bytes")
        content = bytearray()
        while len(content) < count:
            if not (piece := receive(min(count - len(content), 1 << 20))):
                raise EOFError
            content += piece
        return content

    marker, size = _PREFIX.unpack(exactly(_PREFIX.size, _PREFIX.size))
    if marker != _MARKER:
        raise ValueError("a message lacks its marker")
    message, listed = json.loads(exactly(size, _MAX_HEADER_BYTES))
    for name, kind, shape in listed:
        content = exactly(4 * math.prod(shape), _MAX_ARRAY_BYTES)
        message[name] = np.frombuffer(content, _TYPES[kind]).reshape(shape)
    return message
