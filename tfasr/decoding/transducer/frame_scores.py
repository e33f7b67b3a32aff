"""Scores for each frame, as a CTC head gives them, from a transducer's greedy path.

A transducer's scores depend on the tokens before, so they exist only along a path. Laid out in
time, those of the greedy path let the aligner and the endpoint detector work as they do for CTC.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfasr.decoding.hypothesis_words import spelled_words
from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer.greedy import GreedyPath, log_softmax
from tfasr.formats.words import bare, fold
from tfasr.units import Units

SUBFRAMES = 2  # The rows of scores for each frame of the encoder.

_LEAST_LOG_PROB = -30.0


class _Emission(NamedTuple):
    """A token, its `[classes]` log probabilities, and the subframes that it would like."""

    token: int
    log_probs: np.ndarray
    start: int
    end: int


def frame_scores(
    transducer: Transducer, frames: np.ndarray, units: Units, history: Sequence[int] = ()
) -> np.ndarray:
    """`[SUBFRAMES * time, classes]` log probabilities, for the encoder's `[time, width]` frames.

    A token lasts for its duration, and tokens that crowd a frame push their neighbours aside.
    Punctuation counts as the blank. A word is given in tokens that `units.pronunciations` has for
    its lower case, so that a transcript fits however it is written.
    """
    scores = np.full((SUBFRAMES * len(frames), units.num_classes), _LEAST_LOG_PROB, np.float32)
    scores[:, 0] = 0
    unheard = [k for k, text in enumerate(units.spellings) if _is_unheard(text)]
    emissions = []
    for frame, token, duration, logits in GreedyPath(transducer, history).steps(frames):
        log_probs = np.maximum(log_softmax(logits), _LEAST_LOG_PROB)
        start = SUBFRAMES * frame
        if token:
            emissions.append(_Emission(token, log_probs, start, start + SUBFRAMES * duration))
        if token in unheard or not token:
            scores[start] = _as_blank(log_probs, unheard)

    for token, log_probs, start, end in _without_overlap(_respelled(emissions, units), len(scores)):
        scores[start:end] = _as_blank(log_probs, [k for k in unheard if k != token])
    return scores


def _is_unheard(spelling: str) -> bool:
    """True for the blank, markers and punctuation, but not for a space that begins a word."""
    return spelling != " " and not spelling.isalnum() and not bare(spelling.strip())


def _as_blank(log_probs: np.ndarray, classes: list[int]) -> np.ndarray:
    """Gives the probability of `classes`, which include the blank, to the blank."""
    merged = log_probs.copy()
    merged[classes] = _LEAST_LOG_PROB
    merged[0] = np.logaddexp.reduce(log_probs[classes])
    return merged


def _respelled(emissions: Sequence[_Emission], units: Units) -> list[_Emission]:
    """Leaves out the punctuation, and tokenises each word as the aligner will."""
    class_of = {symbol: k for k, symbol in enumerate(units.symbols, 1)}
    respelled: list[_Emission] = []
    for word in spelled_words([emission.token for emission in emissions], units.spellings):
        if not bare(word.text):
            continue
        own = emissions[word.spoken[0] : word.spoken[-1] + 1]
        symbols = tuple(units.symbols[emission.token - 1] for emission in own)
        parts = [units.pronunciations(part) for part in _parts(word.text)]
        if not all(parts) or (len(parts) == 1 and symbols in parts[0]):
            respelled += own
        else:
            tokens = [class_of[symbol] for variants in parts for symbol in variants[0]]
            respelled += _replaced(own, tokens)
    return respelled


def _parts(word: str) -> list[str]:
    """The folded words between hyphens, which a transcript may write as spaces."""
    return [bare(part) for part in fold(word).split("-") if bare(part)]


def _replaced(emissions: Sequence[_Emission], tokens: Sequence[int]) -> Iterator[_Emission]:
    """Spreads `tokens` over the same time. Each swaps its probability with an old token's."""
    bounds = np.linspace(emissions[0].start, emissions[-1].end, len(tokens) + 1).astype(int)
    for number, token in enumerate(tokens):
        old = emissions[number * len(emissions) // len(tokens)]
        log_probs = old.log_probs.copy()
        log_probs[[token, old.token]] = log_probs[[old.token, token]]
        yield _Emission(token, log_probs, int(bounds[number]), int(bounds[number + 1]))


def _without_overlap(emissions: Sequence[_Emission], num_subframes: int) -> list[_Emission]:
    """Gives each token a subframe or more, and leaves a blank between two that are the same."""
    gaps = [int(a.token == b.token) for a, b in itertools.pairwise(emissions)]
    starts = [emission.start for emission in emissions]
    for number, gap in enumerate(gaps):
        starts[number + 1] = max(starts[number + 1], starts[number] + 1 + gap)

    placed = []
    limit = num_subframes
    for number, emission in reversed(list(enumerate(emissions))):
        start = min(starts[number], limit - 1)
        if start < 0:  # Only a model that babbles writes more tokens than there are subframes.
            break
        placed.append(emission._replace(start=start, end=min(max(emission.end, start + 1), limit)))
        limit = start - (gaps[number - 1] if number else 0)
    return placed
