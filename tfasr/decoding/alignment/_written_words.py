"""Splits a transcript, as it was written, into the words that are aligned."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tfasr.formats.words import bare, is_unspaced, spoken
from tfasr.units import Units
from tfasr.units.units import Variants

_DASH_BETWEEN_WORDS = re.compile(r"(?<=\w)(--+|\.\.\.|[\u2013\u2014\u2026])(?=\S)")
_WITHOUT_VOWELS = re.compile(r"[b-df-hj-np-tv-xz]{2,}", re.IGNORECASE)  # Mr, St, km.
_WITH_INNER_STOPS = re.compile(r"\w+(\.\w+)+")  # e.g., U.S., example.org.
_ROMAN_NUMERAL = re.compile(r"[IVX]{2,}")
_OTHER_ABBREVIATIONS = re.compile(
    r"\W*(approx|ave|capt|co|col|corp|dept|esq|etc|fig|gen|gov|hon|inc|maj|messrs|mlle|mme|oz|prof"
    r"|rev|sen|vol|jan|feb|apr|aug|sept?|oct|nov|dec)\.",
    re.IGNORECASE,
)
_MOST_UNKNOWN_WORDS_IN_A_ROW = 3  # As many as a foreign name or phrase has.


class WrittenWord(NamedTuple):
    """A word of a transcript.

    Attributes:
        text: As written, with its punctuation.
        variants: The ways to say it in the model's symbols; there may be none.
        is_wildcard: Whether its spelling may not say how it is spoken, as for "$60" and "Mr.".
    """

    text: str
    variants: Variants
    is_wildcard: bool


def written_words(text: str, units: Units) -> list[WrittenWord]:
    """Returns the words to align, without markers and lone punctuation.

    In text without spaces, each character is a word.
    """
    text = _DASH_BETWEEN_WORDS.sub(r"\1 ", spoken(text))
    if not units.spaced and is_unspaced([text]):
        text = re.sub(r"(?=\w)", " ", text)

    @functools.cache
    def described(word: str) -> WrittenWord:
        variants = _variants(word, units)
        is_wildcard = not variants or (units.writes_words and _may_be_abbreviated(word))
        return WrittenWord(word, variants, is_wildcard)

    return [described(word) for word in text.split() if bare(word)]


def without_foreign_wildcards(words: Sequence[WrittenWord]) -> list[WrittenWord]:
    """Returns the words, with no wildcards in passages that the model cannot spell at all.

    A wildcard matches any speech, so only its neighbours show that it is in the right place. A
    passage in another script or language has no such neighbours, and must not match.
    """
    result: list[WrittenWord] = []
    for _, group in itertools.groupby(words, key=lambda word: bool(word.variants)):
        passage = list(group)
        unknown = sum(map(_is_unknown_word, passage))
        has_neighbours = len(passage) < len(words)
        if unknown > (_MOST_UNKNOWN_WORDS_IN_A_ROW if has_neighbours else 0):
            passage = [word._replace(is_wildcard=False) for word in passage]
        result += passage
    return result


def _is_unknown_word(word: WrittenWord) -> bool:
    """Whether the model has no way to say this word, and it is no number or sign."""
    has_letters = any(map(str.isalpha, word.text))
    return not word.variants and has_letters and not any(map(str.isdigit, word.text))


def _variants(word: str, units: Units) -> Variants:
    spellings = [word]
    if units.writes_words:  # A model with capitals or punctuation need not agree with the writer.
        spellings += [bare(word), bare(word).lower(), bare(word).capitalize()]
        spellings.append(bare(word).replace("-", " "))
    found = (way for spelling in dict.fromkeys(spellings) for way in units.pronunciations(spelling))
    return tuple(dict.fromkeys(found))


def _may_be_abbreviated(word: str) -> bool:
    patterns = _WITHOUT_VOWELS, _WITH_INNER_STOPS, _ROMAN_NUMERAL
    if any(pattern.fullmatch(bare(word)) for pattern in patterns):
        return True
    return any(map(str.isdigit, word)) or bool(_OTHER_ABBREVIATIONS.match(word))
