"""Chooses a few codes to stand for all weights: for four bits, or to fit a compressed size.

Codes are mapped to levels so as to minimise `distance + price * bits`. The bits are the entropy of
the levels, and the distance is Hellinger's: the squared difference of the weights' square roots.
Unlike the Kullback-Leibler divergence it also minds small weights that are raised, which let wrong
senones win. The lowest level is a mean of all small weights, so their mass is spread, not lost.
"""

import gzip
import math
from collections.abc import Sequence

import numpy as np

from tfasr._errors import InputError
from tfasr.formats.sphinx.sendump import CODE_STEP, LAST_CODE, TABLE_SIZE, encode_sendump

_SEARCH_STEPS = 14
_REFINEMENTS = 8
_PRICES = 1e-9, 10.0
_ROOTS = np.exp(-CODE_STEP / 2 * np.arange(LAST_CODE + 1))
_IMPORTANCES = 2 ** np.linspace(-3, 3, 49)


def fit_four_bits(codes: np.ndarray) -> np.ndarray:
    """At most 16 levels. The floor, to which pruning sends weights, keeps one of its own."""
    floor = codes == codes.max()
    counts = np.bincount(codes[~floor], minlength=len(_ROOTS))
    return np.where(floor, codes, _merging(counts, 0, TABLE_SIZE - 1)[codes])


def fit_budget(
    codes: np.ndarray, totals: np.ndarray, max_gzip_bytes: int, widths: Sequence[int]
) -> tuple[np.ndarray, int]:
    """The codes closest to `codes` whose sendump gzips to the size, and its bits for each.

    Args:
        codes: `[senones, streams, gaussians]`.
        totals: `[senones, streams, 1]` training counts. A distribution matters by their root.
        max_gzip_bytes: The budget.
        widths: The bits to try. Under a tight budget 4 come closer, as gzip packs pairs better.
    """
    importance = np.sqrt(totals) / max(np.sqrt(totals).mean(), 1e-300)
    ranks = np.abs(importance[..., None] - _IMPORTANCES).argmin(axis=-1)
    fits = [(_search(ranks * len(_ROOTS) + codes, max_gzip_bytes, bits), bits) for bits in widths]
    if not (fitting := [fit for fit in fits if _size(*fit) <= max_gzip_bytes]):
        least = min(_size(*fit) for fit in fits)
        raise InputError(
            f"No sendump of this shape fits in {max_gzip_bytes} bytes; {least} is least."
        )
    return min(fitting, key=lambda fit: np.sum(importance * (_ROOTS[fit[0]] - _ROOTS[codes]) ** 2))


def gzipped_size(content: bytes) -> int:
    """The size at gzip's default level. Its highest gives slightly less."""
    return len(gzip.compress(content, compresslevel=6, mtime=0))


def _size(codes: np.ndarray, bits: int) -> int:
    # Room for a file name, and for gzip programs that end their blocks elsewhere than zlib.
    return math.ceil(gzipped_size(encode_sendump(codes, bits)) * 1.003) + 32


def _search(cells: np.ndarray, max_gzip_bytes: int, bits: int) -> np.ndarray:
    """The levels at the lowest price that fits, or else at the highest.

    `cells` has each weight's position in a flat `[importances, codes]` table.
    """
    counts = np.bincount(cells.ravel(), minlength=len(_IMPORTANCES) * len(_ROOTS))
    counts = counts.reshape(len(_IMPORTANCES), len(_ROOTS))

    def levels(price: float) -> np.ndarray:
        table = _merging(counts.sum(axis=0), price, TABLE_SIZE if bits == 4 else len(_ROOTS))
        return _refined(table, counts, price).ravel()[cells]

    if _size(best := levels(0), bits) <= max_gzip_bytes:
        return best
    low, high = _PRICES
    best = levels(high)
    for _ in range(_SEARCH_STEPS):
        if _size(candidate := levels(price := math.sqrt(low * high)), bits) <= max_gzip_bytes:
            best, high = candidate, price
        else:
            low = price
    return best


def _merging(counts: np.ndarray, price: float, most_levels: int) -> np.ndarray:
    """A table from each code to its level: the best merging of neighbours, found exactly."""
    # Entry [i, j] of each matrix is for the level that holds the codes from i to j - 1.
    count, roots, squares = (
        np.pad(np.cumsum(np.triu(np.tile(v, (len(v) + 1, 1))), axis=1), [(0, 0), (1, 0)])
        for v in (counts, counts * _ROOTS, counts * _ROOTS**2)
    )
    level = _nearest_code(roots, count)
    distance = squares - 2 * roots * _ROOTS[level] + count * _ROOTS[level] ** 2
    costs = distance - price * count * np.log2(np.maximum(count, 1) / max(counts.sum(), 1))
    costs[np.tril_indices(len(costs), -1)] = np.inf
    best, starts = costs[0], []
    for _ in range(most_levels - 1):
        starts.append(np.argmin(best[:, None] + costs, axis=0))
        best = np.min(best[:, None] + costs, axis=0)
    table, end = np.zeros(len(counts), np.uint8), len(counts)
    for start in (*reversed(starts), np.zeros(len(costs), int)):
        table[start[end] : end], end = level[start[end], end], start[end]
    return table


def _refined(table: np.ndarray, counts: np.ndarray, price: float) -> np.ndarray:
    """An `[importances, codes]` table, by Lloyd's iteration: what matters more gets more bits."""
    table, masses = np.broadcast_to(table, counts.shape), counts * _IMPORTANCES[:, None]
    for _ in range(_REFINEMENTS):
        count, mass, roots = (
            np.bincount(table.ravel(), v.ravel()) for v in (counts, masses, masses * _ROOTS)
        )
        used = count > 0
        levels, lengths = _nearest_code(roots[used], mass[used]), -np.log2(count[used])
        distances = _IMPORTANCES[:, None, None] * (_ROOTS[:, None] - _ROOTS[levels]) ** 2
        table = levels[np.argmin(distances + price * lengths, axis=-1)]
    return table


def _nearest_code(roots: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The code of the mean root."""
    mean = np.clip(roots / np.where(count > 0, count, 1), _ROOTS[-1], 1)
    return np.rint(-2 * np.log(mean) / CODE_STEP).astype(np.uint8)
