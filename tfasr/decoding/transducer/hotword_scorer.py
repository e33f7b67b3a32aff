"""Favours words and phrases in a beam search, however the model writes and tokenises them.

Text is compared without letter case, and each run of spaces and punctuation counts as one space.
A letter gains as soon as it continues a hotword, so that the hypothesis stays in the beam. The gain
is taken back if the hotword is not finished. The states are those of Aho and Corasick's automaton,
but only the ones that a search visits are ever made.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfasr.decoding.transducer.text_scorer import CACHED_STEPS, starting_with
from tfasr.formats.words import caseless, is_punctuation

# A transducer finishes a long word cheaply once it has begun it, so a greater gain invents words.
_MOST_LETTERS_THAT_GAIN = 6
_MOST_HOTWORDS_AT_FULL_GAIN = 200
_LETTERS_IN_A_TOKEN = 4


class _State(NamedTuple):
    """The longest end of the text that begins a hotword, from the space before it.

    Attributes:
        unfinished: For each character of `match`, whether it lies outside all finished hotwords.
    """

    match: str
    unfinished: tuple[bool, ...]


class HotwordScorer:
    """A `TextScorer`. A letter gains once, even if it belongs to several hotwords.

    Args:
        phrases: Words or phrases.
        spellings: What each class adds to the text.
        letter_gain: What each letter of a hotword gains, in natural logs.
    """

    def __init__(
        self, phrases: Iterable[str], spellings: Sequence[str], letter_gain: float
    ) -> None:
        words_of_phrases = (_comparable(phrase).split() for phrase in phrases)
        self._phrases = {f" {' '.join(words)} " for words in words_of_phrases if words}
        self._sorted_phrases = sorted(self._phrases)
        self._spellings = spellings
        self._letter_gain = letter_gain
        # The more hotwords there are, the less likely each is, and the more of them fit by chance.
        self._discount = math.log(max(len(self._phrases) / _MOST_HOTWORDS_AT_FULL_GAIN, 1))
        self._cached_step = functools.lru_cache(CACHED_STEPS)(self._step)
        self._cached_provisional = functools.lru_cache(CACHED_STEPS)(self._provisional)
        self.start = _State(" ", (True,))
        self.reach = self._gain(_LETTERS_IN_A_TOKEN)

    def step(self, state: _State, token: int) -> tuple[_State, float]:
        return self._cached_step(state, token)

    def finish(self, state: _State) -> float:
        state, gain = self._read(state, " ")
        return gain - self.provisional(state)

    def provisional(self, state: _State) -> float:
        return self._cached_provisional(state)

    def word_gains(self, words: Sequence[str]) -> list[float]:
        """Each word's share in the gain of the hotword that it belongs to, or 0."""
        gains = [0.0] * len(words)
        for first in range(len(words)):
            match = " "
            for last in range(first, len(words)):
                match += "".join(f"{part} " for part in _comparable(words[last]).split())
                if not starting_with(match, self._sorted_phrases):
                    break
                if match in self._phrases:
                    count = last + 1 - first
                    gains[first : last + 1] = [self._gain(_letters(match)) / count] * count
        return gains

    def _provisional(self, state: _State) -> float:
        return self._gain(_letters(state.match)) - self._gain(_finished_letters(*state))

    def _step(self, state: _State, token: int) -> tuple[_State, float]:
        return self._read(state, _comparable(self._spellings[token]))

    def _read(self, state: _State, text: str) -> tuple[_State, float]:
        match, unfinished = state
        gain = -self._gain(_letters(match))
        for character in text:
            if character == " " and match.endswith(" "):
                continue
            match += character
            unfinished += (True,)
            starts = [position for position, own in enumerate(match) if own == " "]
            for start in starts:
                if match[start:] in self._phrases:
                    unfinished = unfinished[:start] + (False,) * (len(match) - start)
            live = (start for start in starts if starting_with(match[start:], self._sorted_phrases))
            start = next(live, len(match))
            gain += self._gain(_finished_letters(match[:start], unfinished[:start]))
            match, unfinished = match[start:], unfinished[start:]
        return _State(match, unfinished), gain + self._gain(_letters(match))

    def _gain(self, letters: int) -> float:
        return max(self._letter_gain * min(letters, _MOST_LETTERS_THAT_GAIN) - self._discount, 0.0)


def unspellable(phrases: Iterable[str], spellings: Sequence[str]) -> list[str]:
    """The phrases with a letter that no class writes."""
    letters = _letters_written(tuple(spellings))
    return [phrase for phrase in phrases if not letters.issuperset(_comparable(phrase))]


@functools.lru_cache(maxsize=8)
def _letters_written(spellings: tuple[str, ...]) -> frozenset[str]:
    return frozenset(" ".join(map(_comparable, set("".join(spellings)))))


def _comparable(text: str) -> str:
    text = caseless(text)
    if text.isalnum():
        return text
    return "".join(" " if is_punctuation(character) else character for character in text)


def _letters(text: str) -> int:
    return len(text) - text.count(" ")


def _finished_letters(text: str, unfinished: Sequence[bool]) -> int:
    pairs = zip(text, unfinished, strict=True)
    return sum(1 for character, is_unfinished in pairs if character != " " and not is_unfinished)
