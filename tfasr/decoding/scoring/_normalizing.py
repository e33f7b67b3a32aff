"""Decides whether punctuation counts in a score, and applies Whisper's text normalisers."""

import functools
from collections.abc import Callable, Collection, Mapping

from tfasr._errors import InputError
from tfasr.decoding.scoring.word_alignment import first_choice, parse_alternatives
from tfasr.formats.words import is_unspaced, without_punctuation

# Prose has a mark at one word in about eight, and in nearly every utterance. Plain transcripts may
# have a few, as in "a.m.".
_LEAST_MARKS_PER_WORD = 0.02
_LEAST_SHARE_OF_UTTERANCES = 1 / 3
_CHARACTERS_PER_UNSPACED_WORD = 2


def punctuation_rule(references: Collection[str], hypotheses: Collection[str]) -> str:
    """Returns `keep` if the references are punctuated, and otherwise `drop`.

    Texts with no marks at all are also kept as they are, so that "'em" differs from "em".
    """
    has_marks = any(map(_count_marks, [*references, *hypotheses]))
    return "drop" if has_marks and not is_punctuated(references) else "keep"


def is_punctuated(texts: Collection[str]) -> bool:
    """Whether the texts have punctuation throughout, and not just a stray mark."""
    marks = [_count_marks(text) for text in texts if text]
    words = [word for text in texts for word in _words(text)]
    num_words: float = len(words)
    if is_unspaced(texts):
        num_words = sum(map(len, words)) / _CHARACTERS_PER_UNSPACED_WORD
    is_dense = sum(marks) >= _LEAST_MARKS_PER_WORD * max(num_words, 1)
    return is_dense and sum(map(bool, marks)) >= _LEAST_SHARE_OF_UTTERANCES * len(marks)


def _count_marks(text: str) -> int:
    """Counts punctuation. Apostrophes and the marks inside words are spelling, and are left out."""
    words = [word.replace("'", "") for word in _words(text) if not word.isalnum()]
    return sum(len(word) - len(without_punctuation(word).replace(" ", "")) for word in words)


def _words(text: str) -> list[str]:
    return first_choice(parse_alternatives(text))


def normalized(texts: Mapping[str, str], name: str) -> dict[str, str]:
    """Returns the texts as Whisper's `english` or `basic` normaliser writes them."""
    normalizer = _normalizer(name)
    for key, text in texts.items():
        if any(len(slot) > 1 for slot in parse_alternatives(text)):
            raise InputError(
                f"{key} holds alternatives in braces, which a normaliser would take for words. "
                "Keep one of each, or score without normalising."
            )
    return {key: normalizer(text) for key, text in texts.items()}


@functools.cache
def _normalizer(name: str) -> Callable[[str], str]:
    if name == "english":
        from whisper_normalizer.english import EnglishTextNormalizer

        return EnglishTextNormalizer()
    if name == "basic":
        from whisper_normalizer.basic import BasicTextNormalizer

        # Whisper turns combining marks into spaces, which breaks up the words of Hindi and Thai.
        return BasicTextNormalizer(preserve_marks=True)
    raise InputError(f"normalize must be english or basic; got {name!r}.")
