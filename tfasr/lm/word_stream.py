"""A text as one stream of word numbers, which a neural language model learns from."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np

from tfasr.formats.arpa import BEGIN, END
from tfasr.lm.estimation import UNKNOWN, NgramModel

END_NUMBER = 0
UNKNOWN_NUMBER = 1
_MOST_WORDS = 60_000
_LEAST_COUNT = 2
# Speech runs on from one sentence to the next, and so must the model.
_SHARE_OF_SENTENCES_JOINED = 0.5


@dataclass(frozen=True, eq=False)
class WordStream:
    """Each sentence is followed by `END`. Rare words are `UNKNOWN`.

    Attributes:
        vocabulary: `END`, `UNKNOWN`, and then the commonest word first.
    """

    vocabulary: list[str]
    numbers: np.ndarray

    @classmethod
    def of(cls, model: NgramModel) -> "WordStream":
        """The text that an n-gram model was estimated from."""
        words, text = model.vocabulary, model.text
        counts = np.bincount(text, minlength=len(words))
        counts[[words.index(marker) for marker in (BEGIN, END, UNKNOWN)]] = 0
        commonest = np.argsort(-counts, kind="stable")[:_MOST_WORDS]
        kept = [words.index(END), words.index(UNKNOWN)]
        kept += commonest[counts[commonest] >= _LEAST_COUNT].tolist()
        new_numbers = np.full(len(words), UNKNOWN_NUMBER, np.int32)
        new_numbers[kept] = np.arange(len(kept))
        return cls([words[k] for k in kept], new_numbers[text[text != words.index(BEGIN)]])

    def digest(self) -> str:
        """A hash of the whole text."""
        content = json.dumps(self.vocabulary).encode() + self.numbers.tobytes()
        return hashlib.sha256(content).hexdigest()

    def unigrams(self) -> np.ndarray:
        """Each word's share of the text. None is 0."""
        counts = np.bincount(self.numbers, minlength=len(self.vocabulary)) + 1
        return counts / counts.sum()

    def windows(self, length: int, random: np.random.Generator) -> np.ndarray:
        """One pass over the text, as `[count, length]` in a random order.

        Each window ends with the word that the next in the text begins with.
        """
        is_end = self.numbers == END_NUMBER
        is_dropped = is_end & (random.random(len(is_end), np.float32) < _SHARE_OF_SENTENCES_JOINED)
        numbers = np.roll(self.numbers[~is_dropped], random.integers(length))
        starts = random.permutation(np.arange(0, len(numbers), length - 1))
        return numbers.take(starts[:, None] + np.arange(length), mode="wrap")
