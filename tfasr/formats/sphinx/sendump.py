"""PocketSphinx's `sendump`: one code for each mixture weight, in eight bits or four."""

import math
import re
import struct

import numpy as np

from tfasr._errors import InputError

CODE_STEP = 1024 * math.log(1.0001)  # Code q stands for the weight exp(-q * CODE_STEP).
LAST_CODE = 159
TABLE_SIZE = 16
_LONGEST_RECORD = 999
_SETTING = re.compile(
    rb"(feature_count|mixture_count|model_count|cluster_count|cluster_bits) \s*(\d*)"
)


def decode_sendump(content: bytes) -> np.ndarray:
    """The uint8 `[senones, streams, gaussians]` codes."""
    start, order, settings = _read_header(content)
    body = np.frombuffer(memoryview(content)[start:], np.uint8)
    form = settings.get("cluster_count", 0), settings.get("cluster_bits", 8)
    if form == (0, 8):
        codes = _eight_bit(body, order, settings)
    elif form in ((15, 4), (16, 4)):
        codes = _four_bit(body, settings)
    else:
        raise InputError(f"cluster_count {form[0]} does not go with cluster_bits {form[1]}")
    return np.ascontiguousarray(codes.transpose(2, 0, 1))


def encode_sendump(codes: np.ndarray, bits: int = 8) -> bytes:
    """Little-endian and unpadded. With four bits, `codes` may take at most 16 values."""
    senones, streams, gaussians = codes.shape
    records = [
        "Mixture weights written by tfasr",
        "A byte q stands for 1.0001^(-1024 q)",
        f"feature_count {streams}",
        f"mixture_count {gaussians}",
        f"model_count {senones}",
        f"cluster_count {0 if bits == 8 else TABLE_SIZE}",
        f"cluster_bits {bits}",
    ]
    header = b"".join(struct.pack("<I", len(text) + 1) + text.encode() + b"\0" for text in records)
    rows = codes.astype(np.uint8).transpose(1, 2, 0)  # [streams, gaussians, senones]
    if bits == 8:
        return header + struct.pack("<3I", 0, gaussians, senones) + rows.tobytes()
    table = np.flatnonzero(np.bincount(rows.ravel())).astype(np.uint8)
    if len(table) > TABLE_SIZE:
        raise ValueError(f"Four bits hold {TABLE_SIZE} different codes; got {len(table)}.")
    indices = np.pad(np.searchsorted(table, rows), [(0, 0), (0, 0), (0, senones % 2)])
    packed = (indices[..., 0::2] | indices[..., 1::2] << 4).astype(np.uint8)
    return (
        header + bytes(4) + table.tobytes().ljust(TABLE_SIZE, bytes([LAST_CODE])) + packed.tobytes()
    )


def _read_header(content: bytes) -> tuple[int, str, dict[str, int]]:
    first = content[:4].ljust(4, b"\0")
    orders = [o for o in "<>" if 1 <= struct.unpack(f"{o}I", first)[0] <= _LONGEST_RECORD]
    if not orders:
        raise InputError("it is neither mixture_weights nor a sendump")
    position, records = 0, list[bytes]()
    while position + 4 <= len(content):
        (size,) = struct.unpack_from(f"{orders[0]}I", content, position)
        position += 4 + size
        if size == 0:
            matches = filter(None, map(_SETTING.match, records[2:]))
            return position, orders[0], {m[1].decode(): int(m[2][:18] or 0) for m in matches}
        records.append(content[position - size : position])
    raise InputError("its header does not end")


def _eight_bit(body: np.ndarray, order: str, settings: dict[str, int]) -> np.ndarray:
    if len(body) < 8:
        raise InputError("it ends before its shape")
    (rows, columns), body = struct.unpack(f"{order}2I", body[:8].tobytes()), body[8:]
    streams = settings.get("feature_count", len(body) // max(rows * columns, 1))
    if not 0 < len(body) == streams * rows * columns or settings.get("mixture_count", rows) != rows:
        raise InputError(f"it has {len(body)} codes, not {streams} x {rows} x {columns}")
    codes = body.reshape(streams, rows, columns)
    padding = 0
    while columns % 4 == 0 and rows > 1 and padding < 3 and not codes[..., -1 - padding].any():
        padding += 1
    if not 0 < (senones := settings.get("model_count", columns - padding)) <= columns:
        raise InputError(f"it claims {senones} senones in rows of {columns}")
    return codes[..., :senones]


def _four_bit(body: np.ndarray, settings: dict[str, int]) -> np.ndarray:
    names = ("feature_count", "mixture_count", "model_count")
    streams, gaussians, senones = (settings.get(name, 0) for name in names)
    if not (size := streams * gaussians * -(-senones // 2)):
        raise InputError(f"its shape is unknown without {', '.join(names)}")
    if len(body) != TABLE_SIZE + size:
        raise InputError(f"its body has {len(body)} bytes, not {TABLE_SIZE + size}")
    packed = body[TABLE_SIZE:]
    indices = np.stack([packed & 15, packed >> 4], axis=1).reshape(streams, gaussians, -1)
    return body[:TABLE_SIZE][indices[..., :senones]]
