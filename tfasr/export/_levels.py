"""Chooses a few codes to stand for all weights: for four bits, or to fit a compressed size.

Neighbouring codes are merged into levels so as to minimise `divergence + price * bits`, where the
bits are the entropy of the levels. Dynamic programming finds the best merging for a given price.
The lowest level holds the mean of all the small weights, so no mass is lost to pruning.
"""

import gzip
import math
from collections.abc import Sequence

import numpy as np

from tfasr._errors import InputError
from tfasr.formats._sendump import CODE_STEP, LAST_CODE, TABLE_SIZE, encode_sendump

_SEARCH_STEPS = 14
_PRICES = 1e-9, 10.0


def fit_four_bits(codes: np.ndarray) -> np.ndarray:
    """At most 16 levels. The floor, to which pruning sends weights, keeps one of its own."""
    floor = codes == codes.max()
    table = _merging(codes[~floor], price=0, most_levels=TABLE_SIZE - 1)
    return np.where(floor, codes, table[codes])


def fit_budget(
    codes: np.ndarray, max_gzip_bytes: int, widths: Sequence[int]
) -> tuple[np.ndarray, int]:
    """The codes closest to `codes` whose sendump gzips to the size, and its bits for each.

    Of the `widths`, 4 bits come closer under a tight budget, as gzip codes pairs more compactly.
    """
    fits = [(_fit_budget(codes, max_gzip_bytes, bits), bits) for bits in widths]
    if not (fitting := [fit for fit in fits if _size(*fit) <= max_gzip_bytes]):
        least = min(_size(*fit) for fit in fits)
        raise InputError(
            f"No sendump of this shape fits in {max_gzip_bytes} bytes; {least} is least."
        )
    weights = np.exp(-CODE_STEP * codes)
    return min(
        fitting, key=lambda fit: np.sum(weights * fit[0] * CODE_STEP + np.exp(-CODE_STEP * fit[0]))
    )


def _size(codes: np.ndarray, bits: int) -> int:
    # Room for a file name, and for gzip programs that end their blocks elsewhere than zlib.
    return math.ceil(gzipped_size(encode_sendump(codes, bits)) * 1.003) + 32


def _fit_budget(codes: np.ndarray, max_gzip_bytes: int, bits: int) -> np.ndarray:
    """Searches for the lowest price that fits. If none does, it gives the smallest codes."""
    most_levels = TABLE_SIZE if bits == 4 else LAST_CODE + 1

    def merged(price: float) -> np.ndarray:
        return _merging(codes, price, most_levels)[codes]

    if _size(best := merged(0), bits) <= max_gzip_bytes:
        return best
    low, high = _PRICES
    best = merged(high)
    for _ in range(_SEARCH_STEPS):
        if _size(candidate := merged(price := math.sqrt(low * high)), bits) <= max_gzip_bytes:
            best, high = candidate, price
        else:
            low = price
    return best


def gzipped_size(content: bytes) -> int:
    """The size at gzip's default level. Its highest gives slightly less."""
    return len(gzip.compress(content, compresslevel=6, mtime=0))


def _merging(codes: np.ndarray, price: float, most_levels: int) -> np.ndarray:
    """A table from each code to its level's code."""
    counts = np.bincount(codes.ravel(), minlength=LAST_CODE + 1)
    weights = np.exp(-CODE_STEP * np.arange(len(counts)))
    # Entry [i, j] of each matrix is for the level that holds the codes from i to j - 1.
    count, mass, log_mass = (
        np.triu(np.pad(np.cumsum(np.triu(np.tile(v, (len(v) + 1, 1))), axis=1), [(0, 0), (1, 0)]))
        for v in (counts, counts * weights, counts * weights * np.log(weights))
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.rint(np.nan_to_num(-np.log(mass / count) / CODE_STEP))
        divergence = log_mass + mass * (CODE_STEP * level - 1) + count * np.exp(-CODE_STEP * level)
        costs = np.nan_to_num(divergence - price * count * np.log2(count / codes.size))
    costs[np.tril_indices(len(costs), -1)] = np.inf

    best, starts = costs[0], []
    for _ in range(most_levels - 1):
        starts.append(np.argmin(best[:, None] + costs, axis=0))
        best = np.min(best[:, None] + costs, axis=0)
    table, end = np.zeros(len(counts), np.uint8), len(counts)
    for start in (*reversed(starts), np.zeros(len(costs), int)):
        table[start[end] : end], end = level[start[end], end], start[end]
    return table
