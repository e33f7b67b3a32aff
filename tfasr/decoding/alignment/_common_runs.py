"""Finds the passages that two long sequences of words share."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

# Short n-grams often agree by chance, so they are compared only between the runs of longer ones.
_NGRAM_ORDERS = (12, 6, 3)


class Run(NamedTuple):
    """Where a shared passage starts in each sequence."""

    first: int
    second: int
    length: int


def common_runs(first: Sequence[Hashable], second: Sequence[Hashable]) -> list[Run]:
    """Runs of at least three words, or of the whole first sequence, in the order of both."""
    numbers = {word: number for number, word in enumerate({*first, *second})}
    a, b = (tuple(numbers[word] for word in words) for words in (first, second))
    runs: list[Run] = []
    for order in _NGRAM_ORDERS:
        longer, runs = runs, []
        i = j = 0
        for run in [*longer, Run(len(a), len(b), 0)]:
            between = _runs(a[i : run.first], b[j : run.second], min(order, max(len(a), 1)))
            runs += [Run(i + found.first, j + found.second, found.length) for found in between]
            runs.append(run)
            i, j = run.first + run.length, run.second + run.length
        runs.pop()
    return runs


def _runs(a: tuple[int, ...], b: tuple[int, ...], order: int) -> Iterator[Run]:
    """Extends each pair of equal n-grams in both directions."""
    a_end = b_end = 0
    for i, j in _equal_ngrams(a, b, order):
        if i < a_end or j < b_end:
            continue
        while i > a_end and j > b_end and a[i - 1] == b[j - 1]:
            i, j = i - 1, j - 1
        a_end, b_end = i, j
        while a_end < len(a) and b_end < len(b) and a[a_end] == b[b_end]:
            a_end, b_end = a_end + 1, b_end + 1
        yield Run(i, j, a_end - i)


def _equal_ngrams(a: tuple[int, ...], b: tuple[int, ...], order: int) -> Iterator[tuple[int, int]]:
    """The starts of the n-grams that an alignment by edit distance pairs up."""
    a_ngrams, b_ngrams = ([s[n : n + order] for n in range(len(s) - order + 1)] for s in (a, b))
    shared = {ngram: number for number, ngram in enumerate(set(a_ngrams) & set(b_ngrams))}
    a_starts = [n for n, ngram in enumerate(a_ngrams) if ngram in shared]
    b_starts = [n for n, ngram in enumerate(b_ngrams) if ngram in shared]
    edits = Levenshtein.editops(
        [shared[a_ngrams[n]] for n in a_starts], [shared[b_ngrams[n]] for n in b_starts]
    )
    for i, j, size in edits.as_matching_blocks():
        yield from zip(a_starts[i : i + size], b_starts[j : j + size], strict=True)
