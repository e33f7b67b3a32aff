"""Which differences of writing a score passes over."""

import functools
from collections.abc import Callable, Collection, Mapping

from tfasr._errors import InputError
from tfasr.decoding.scoring.word_alignment import first_choice, parse_alternatives
from tfasr.formats.words import is_unspaced, without_markers, without_punctuation

# Prose has a mark at one word in about eight. Plain transcripts may have a few, as in "a.m.".
_LEAST_MARKS_PER_WORD = 0.02
_CHARACTERS_PER_UNSPACED_WORD = 2
_NO_APOSTROPHES = dict.fromkeys(map(ord, "'\u2019"))


def punctuation_rule(references: Collection[str], hypotheses: Collection[str]) -> str:
    """`drop` if only the hypotheses are punctuated, and otherwise `keep`."""
    if _marks_per_word(references) < _LEAST_MARKS_PER_WORD and _marks_per_word(hypotheses) > 0:
        return "drop"
    return "keep"


def _marks_per_word(texts: Collection[str]) -> float:
    """Apostrophes and the marks inside words are spelling, and do not count."""
    words = [
        word.translate(_NO_APOSTROPHES)
        for text in texts
        for word in first_choice(parse_alternatives(without_markers(text)))
    ]
    plain = {word: without_punctuation(word).replace(" ", "") for word in set(words)}
    marks = sum(len(word) - len(plain[word]) for word in words)
    if is_unspaced(texts):
        return marks * _CHARACTERS_PER_UNSPACED_WORD / sum(map(len, words))
    return marks / max(len(words), 1)


def normalized(texts: Mapping[str, str], name: str) -> dict[str, str]:
    """The texts as Whisper's `english` or `basic` normaliser writes them."""
    normalizer = _normalizer(name)
    for key, text in texts.items():
        if any(len(slot) > 1 for slot in parse_alternatives(text)):
            raise InputError(
                f"{key} holds alternatives in braces, which a normaliser would take for words. "
                "Keep one of each, or score without normalising."
            )
    return {key: normalizer(without_markers(text)) for key, text in texts.items()}


@functools.cache
def _normalizer(name: str) -> Callable[[str], str]:
    if name == "english":
        from whisper_normalizer.english import EnglishTextNormalizer

        return EnglishTextNormalizer()
    if name == "basic":
        from whisper_normalizer.basic import BasicTextNormalizer

        return BasicTextNormalizer()
    raise InputError(f"normalize must be english or basic; got {name!r}.")
