"""The words of a `Hypothesis`, with their frames and the probability that each is right."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfasr.decoding.confidence import confidences
from tfasr.decoding.hypothesis import Hypothesis
from tfasr.formats.words import bare
from tfasr.units.tokens import with_missing_letters

# For the columns of `confidence_features`. Fitted under Parakeet TDT 0.6B v3, on dev speakers of
# LibriSpeech and of speechocean762.
CONFIDENCE_WEIGHTS = (-0.49, 0.68, 0.11)

_SUREST = 1e-5


class SpelledWord(NamedTuple):
    """A word with the punctuation that is attached to it.

    Attributes:
        tokens: The positions, in the hypothesis, of all of its tokens.
        spoken: Of those that spell letters or digits; of all, if none does.
    """

    text: str
    tokens: list[int]
    spoken: list[int]

    def frames(self, hypothesis: Hypothesis) -> tuple[int, int]:
        """Its first frame, and the frame after its last. Punctuation takes no time."""
        return hypothesis.frames[self.spoken[0]][0], hypothesis.frames[self.spoken[-1]][1]


def spelled_words(tokens: Sequence[int], spellings: Sequence[str]) -> list[SpelledWord]:
    """Splits the text at its spaces. `spellings` says what each class adds to the text."""
    pieces_of_words: list[list[tuple[int, str]]] = [[]]
    for position, token in enumerate(tokens):
        for number, piece in enumerate(spellings[token].split(" ")):
            if number:
                pieces_of_words.append([])
            if piece:
                pieces_of_words[-1].append((position, piece))

    words = []
    for pieces in filter(None, pieces_of_words):
        positions = [position for position, _ in pieces]
        spoken = [position for position, piece in pieces if bare(piece)]
        text = with_missing_letters("".join(piece for _, piece in pieces))
        words.append(SpelledWord(text, positions, spoken or positions))
    return words


def word_spans(words: Sequence[SpelledWord], hypothesis: Hypothesis) -> list[tuple[float, float]]:
    """Each word's start and end, in frames. Words that would overlap share their frames."""
    spans: list[tuple[float, float]] = []
    frames = [word.frames(hypothesis) for word in words]
    groups = [list(group) for _, group in itertools.groupby(frames, key=lambda span: span[0])]
    for group, following in itertools.zip_longest(groups, groups[1:]):
        start, end = group[0][0], group[-1][1]
        if following:
            end = min(end, following[0][0])
        spans += itertools.pairwise(np.linspace(start, end, len(group) + 1).tolist())
    return spans


def word_confidences(
    words: Sequence[SpelledWord],
    hypothesis: Hypothesis,
    gains: Sequence[float] | None = None,
    weights: Sequence[float] = CONFIDENCE_WEIGHTS,
) -> np.ndarray:
    """`[words]` probabilities. `gains` are what each word gained as a hotword, in natural logs."""
    return confidences(confidence_features(words, hypothesis, gains), weights)


def confidence_features(
    words: Sequence[SpelledWord], hypothesis: Hypothesis, gains: Sequence[float] | None = None
) -> np.ndarray:
    """`[words, 3]`: 1, the log odds of the word's tokens, and those of its less sure neighbour."""
    chances = np.exp([sum(hypothesis.scores[k] for k in word.spoken) for word in words])
    odds = np.log((chances + _SUREST) / (1 - chances + _SUREST))
    if gains is not None:
        odds += gains
    neighbours = odds
    if len(words) > 1:
        around = np.pad(odds, 1, mode="reflect")
        neighbours = np.minimum(around[:-2], around[2:])
    return np.column_stack([np.ones(len(words)), odds, neighbours])
