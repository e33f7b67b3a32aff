"""Interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998), with pruning.

Pruning keeps the n-grams that explain the text best. The model is then estimated again, with the
counts of the pruned n-grams added to their ends, as Siivola et al. (2007) do. So the lower orders
become right for the histories that now rely on them.
"""

import functools
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfasr._errors import InputError
from tfasr.config import LmConfig
from tfasr.formats.arpa import BEGIN, END, NEVER
from tfasr.formats.lexicon import Lexicon
from tfasr.formats.words import fold, spoken, without_markers

UNKNOWN = "<unk>"
_BEGIN, _END, _UNKNOWN_NUMBER = range(3)
_PLAIN_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)  # For a text too small to estimate them from.
_LINES_AT_ONCE = 100_000


class _Counts(NamedTuple):
    """The n-grams of one order. `prefixes` and `suffixes` are positions in the order below."""

    words: np.ndarray
    prefixes: np.ndarray
    suffixes: np.ndarray
    counts: np.ndarray
    begins_sentence: np.ndarray


class Order(NamedTuple):
    """`[count, n]` word numbers, with probabilities and back-off weights as logs to base 10."""

    words: np.ndarray
    log_probabilities: np.ndarray
    backoffs: np.ndarray


@dataclass(frozen=True)
class NgramModel:
    """A back-off model. `text` has the numbers of the words that it was estimated from."""

    vocabulary: list[str]
    orders: list[Order]
    text: np.ndarray

    def arpa_text(self) -> Iterator[bytes]:
        """Yields the ARPA file, piece by piece."""
        names = np.array([word.replace(" ", "\u00a0") for word in self.vocabulary], object)
        counts = (f"ngram {n}={len(order.words)}\n" for n, order in enumerate(self.orders, 1))
        yield f"\\data\\\n{''.join(counts)}".encode()
        for n, order in enumerate(self.orders, 1):
            yield f"\n\\{n}-grams:\n".encode()
            for start in range(0, len(order.words), _LINES_AT_ONCE):
                words, logs, backoffs = (part[start : start + _LINES_AT_ONCE] for part in order)
                rows = zip(names[words].tolist(), logs.tolist(), backoffs.tolist(), strict=True)
                yield "".join(
                    f"{log:.6f}\t{' '.join(ngram)}" + (f"\t{backoff:.6f}\n" if backoff else "\n")
                    for ngram, log, backoff in rows
                ).encode()
        yield b"\n\\end\\\n"


def estimate_ngrams(
    sentences: Iterable[str],
    config: LmConfig,
    *,
    only: Lexicon | None = None,
    extra_words: Iterable[str] = (),
    by_character: bool = False,
) -> NgramModel:
    """Estimates a model in which `<unk>` and `extra_words` are as likely as any unseen word.

    N-grams with a word outside `only` are left out.
    """
    numbers = {BEGIN: _BEGIN, END: _END, UNKNOWN: _UNKNOWN_NUMBER}
    text = _numbered(sentences, numbers, only, by_character, config.max_words)
    for word in extra_words:
        if without_markers(word):
            numbers.setdefault(word, len(numbers))
    orders = _count(text, len(numbers), config.order)
    kept = _without_unknown_words(orders)
    discounts = list(map(_discounts, _adjusted(orders, kept)))
    probabilities, weights = _smoothed(orders, kept, discounts)
    if 0 < config.max_ngrams < sum(map(np.sum, kept)):
        if config.max_ngrams < len(numbers):
            raise InputError(f"max_ngrams must be at least the {len(numbers)} words of the text.")
        gains = _gains(orders, kept, probabilities, weights)
        kept = _most_useful(orders, gains, config.max_ngrams - len(numbers))
        probabilities, weights = _smoothed(orders, kept, discounts)
    probabilities[0][_BEGIN] = 10**NEVER
    result, words = [], np.zeros((1, 0), np.int32)
    for n, order in enumerate(orders):
        words = np.column_stack([words[order.prefixes], order.words.astype(np.int32)])
        if kept[n].any():
            result.append(
                Order(
                    words[kept[n]],
                    np.log10(probabilities[n][kept[n]]),
                    np.log10(weights[n][kept[n]]),
                )
            )
    return NgramModel(list(numbers), result, text)


def _numbered(
    sentences: Iterable[str],
    numbers: dict[str, int],
    only: Lexicon | None,
    by_character: bool,
    most: int,
) -> np.ndarray:
    """All sentences in a row, each between BEGIN and END. New words enter `numbers`."""

    @functools.cache
    def numbers_of(token: str) -> list[int]:
        if only is not None and (entry := only.find(token)) == fold(token):
            return [numbers.setdefault(entry, len(numbers))]  # Its marks belong to it.
        words = fold(spoken(token, "drop")).split()
        found = [word if only is None else only.find(word) or UNKNOWN for word in words]
        return [numbers.setdefault(word, len(numbers)) for word in found]

    text = array("i")
    for sentence in sentences:
        plain = without_markers(sentence)
        if words := [
            n for token in (plain if by_character else plain.split()) for n in numbers_of(token)
        ]:
            text.extend((_BEGIN, *words, _END))
        if len(text) > most:
            raise InputError(f"The text has over {most:,} words. Shorten it, or raise --max_words.")
    if not text:
        raise InputError("The text for the language model has no words.")
    return np.array(text, np.int64)


def _count(text: np.ndarray, size: int, highest: int) -> list[_Counts]:
    every, none = np.arange(size), np.zeros(size, int)
    orders = [
        _Counts(
            every, none, none, np.bincount(text[text != _BEGIN], minlength=size), every == _BEGIN
        )
    ]
    ending_here = text  # For each position, the n-gram that ends there, or -1.
    while len(orders) < highest:
        places = 1 + np.flatnonzero((ending_here[:-1] >= 0) & (text[1:] != _BEGIN))
        if not len(places):
            break
        keys, inverse, counts = np.unique(
            ending_here[places - 1] * size + text[places], return_inverse=True, return_counts=True
        )
        suffixes = np.zeros(len(keys), int)
        suffixes[inverse] = ending_here[places]
        orders.append(
            _Counts(
                keys % size,
                keys // size,
                suffixes,
                counts,
                orders[-1].begins_sentence[keys // size],
            )
        )
        ending_here = np.full(len(text), -1)
        ending_here[places] = inverse
    for order in orders:
        order.counts[order.words == _UNKNOWN_NUMBER] = 0
    return orders


def _without_unknown_words(orders: list[_Counts]) -> list[np.ndarray]:
    """Marks all unigrams, and the longer n-grams that have no `<unk>`."""
    known = [np.ones(1, bool)]
    for order in orders:
        known.append(known[-1][order.prefixes] & (order.words != _UNKNOWN_NUMBER))
    return [np.ones_like(known[1]), *known[2:]]


def _adjusted(orders: list[_Counts], kept: list[np.ndarray]) -> list[np.ndarray]:
    """A kept n-gram counts once for its end, and a pruned one passes its own count on."""
    adjusted = [orders[-1].counts]
    for n in range(len(orders) - 1, 0, -1):
        lower = orders[n - 1]
        shares = np.bincount(
            orders[n].suffixes, np.where(kept[n], 1, adjusted[0]), len(lower.counts)
        )
        adjusted.insert(0, np.where(lower.begins_sentence, lower.counts, shares.astype(int)))
    return adjusted


def _discounts(counts: np.ndarray) -> np.ndarray:
    """For counts of 0, 1, 2, and 3 or more."""
    seen, k = np.bincount(np.minimum(counts, 5), minlength=6)[1:5], np.arange(1, 4)
    if seen.all():
        discounts = k - (k + 1) * seen[0] / (seen[0] + 2 * seen[1]) * seen[1:] / seen[:-1]
        if (discounts > 0).all():
            return np.append(0, discounts)
    return np.array(_PLAIN_DISCOUNTS)


def _smoothed(
    orders: list[_Counts], kept: list[np.ndarray], discounts: list[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each n-gram's interpolated probability, and its back-off weight as a history."""
    probabilities, weights = [np.array([1 / (len(orders[0].counts) - 1)])], []
    for order, counts, is_kept, discount in zip(
        orders, _adjusted(orders, kept), kept, discounts, strict=True
    ):
        lower = probabilities[-1]
        totals = np.maximum(np.bincount(order.prefixes, counts, len(lower)), 1)
        shares = is_kept * (counts - discount[np.minimum(counts, 3)]) / totals[order.prefixes]
        weights.append(1 - np.bincount(order.prefixes, shares, len(lower)))
        probabilities.append(shares + weights[-1][order.prefixes] * lower[order.suffixes])
    return probabilities[1:], [*weights[1:], np.ones(len(orders[-1].counts))]


def _gains(
    orders: list[_Counts],
    kept: list[np.ndarray],
    probabilities: list[np.ndarray],
    weights: list[np.ndarray],
) -> list[np.ndarray]:
    """What each n-gram adds to the log-likelihood of new text, compared with backing off."""
    gains = [np.full(len(orders[0].counts), np.inf)]
    for n, order in enumerate(orders[1:], 1):
        backed_off = weights[n - 1][order.prefixes] * probabilities[n - 1][order.suffixes]
        # What is rare or long mostly fits the text and not the language. These figures gave the
        # least perplexity on other books than the text's.
        expected = (order.counts - (0.6 if n == 1 else 1)) * 0.5**n
        gains.append(np.where(kept[n], expected * np.log(probabilities[n] / backed_off), -np.inf))
    return gains


def _most_useful(orders: list[_Counts], gains: list[np.ndarray], room: int) -> list[np.ndarray]:
    """All unigrams, and the `room` longer n-grams that gain most, each with its start and end."""
    for n in range(len(orders) - 1, 1, -1):
        for parts in (orders[n].prefixes, orders[n].suffixes):
            np.maximum.at(gains[n - 1], parts, gains[n])
    longer = np.concatenate(gains[1:])
    best_first = np.argsort(-longer, kind="stable")  # Of equal gains, lower orders go first.
    chosen = np.zeros(len(longer), bool)
    chosen[best_first[:room]] = True
    return [
        gains[0] > 0,
        *np.split(chosen, np.cumsum([len(part) for part in gains[1:-1]], dtype=int)),
    ]
