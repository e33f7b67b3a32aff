"""Finds the ends of sentences and clauses in words that a model has punctuated.

A full stop that may belong to an abbreviation ends no sentence: a missed end only makes a subtitle
longer, while a wrong one parts a title from its name. Each language's abbreviations come from
sentencex.
"""

import re
from collections.abc import Sequence

import sentencex

from tfasr.formats.words import bare, is_punctuation

_SENTENCE_MARKS = (
    *".?!\u2026\u203c\u2047\u2048\u2049",
    *"\u3002\uff61\uff0e\uff1f\uff01",  # Chinese and Japanese.
    *"\u061f\u06d4",  # Arabic and Urdu.
    *"\u0964\u0965",  # The scripts of India.
    *"\u037e\u0589\u1362\u1367\u104b\u17d4",  # Greek, Armenian, Ethiopic, Myanmar and Khmer.
)
_CLAUSE_MARKS = (
    *",;:\u2013\u2014",
    *"\u3001\uff0c\uff1b\uff1a",  # Chinese and Japanese.
    *"\u060c\u061b",  # Arabic.
    *"\u0387\u055d\u1363\u104a",  # Greek, Armenian, Ethiopic and Myanmar.
)
# German closes a quotation with the marks that open one in English.
_QUOTES_AND_CLOSING_BRACKETS = (
    "\"')]}\u2018\u2019\u201c\u201d\u00ab\u00bb\u2039\u203a\u300d\u300f\uff09"
)
_OPENING_MARKS = "([{\u00bf\u00a1\u00ab\u201c\u201e\u2018\u300c\u300e\uff08"
_GREEK_QUESTION = re.compile("[\u0370-\u03ff];$")
_DOTTED_LETTERS = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]{1,2}")  # As in "U.S." and "t.ex.".

_COMMON_LANGUAGES = ("en", "cs", "de", "es", "fr", "it", "nl", "pl", "pt", "ru")
# These write an ordinal with a full stop, as in "sein 80. Geburtstag".
_LANGUAGES_WITH_ORDINAL_STOPS = re.compile("bs|cs|da|de|et|fi|hr|hu|is|lv|nb|nn|no|pl|sk|sl|sr|tr")
_ORDINAL = re.compile(r"\d{1,3}|\d{1,2}\.\d{1,2}|[IVX]+")  # The second is a day and a month.
_GERMAN_BEFORE_ORDINAL = re.compile(
    "ab|bis|seit|am|im|vom|zum|zur|beim|der|die|das|den|dem|des|(sein|ihr)(e[mnrs]?)?"
)


def sentence_starts(words: Sequence[str], language: str | None = None) -> list[int]:
    """Returns the positions of the words that begin a sentence, other than the first.

    Args:
        words: The text, with its punctuation.
        language: Its ISO 639-1 code, if that is known.
    """
    has_capitals = any(word != word.lower() for word in words)
    starts = []
    for position in range(1, len(words)):
        if not ends_sentence(words[position - 1]):
            continue
        if has_capitals and _begins_in_lower_case(words[position]):
            continue
        if not is_abbreviation(words, position - 1, language):
            starts.append(position)
    return starts


def ends_sentence(word: str) -> bool:
    """Whether a full stop, a question mark or the like follows the word, or its abbreviation."""
    ending = _without_closing_marks(word)
    return ending.endswith(_SENTENCE_MARKS) or bool(_GREEK_QUESTION.search(ending))


def ends_clause(word: str) -> bool:
    """Whether a comma, a colon, a dash or the like follows the word."""
    return _without_closing_marks(word).endswith(_CLAUSE_MARKS)


def is_trailing_punctuation(word: str) -> bool:
    """Whether this is only marks that belong to the word before, as in French or Chinese."""
    return bool(word) and all(map(is_punctuation, word)) and word[0] not in _OPENING_MARKS


def is_abbreviation(words: Sequence[str], position: int, language: str | None = None) -> bool:
    """Whether the word's full stop may mark an abbreviation, an initial or an ordinal."""
    word = words[position]
    if not word.endswith(".") or word.endswith(".."):
        return False
    core = bare(word)
    before = words[position - 1] if position else ""
    after = words[position + 1] if position + 1 < len(words) else ""
    is_before_number = after[:1].isdigit()
    if _ORDINAL.fullmatch(core) and _may_be_ordinal(before, language):
        return True
    if core.isdigit() and is_before_number:  # Where each symbol is a word, as in "3.", "5".
        return bool(_ORDINAL.fullmatch(core))
    if _is_letter_with_stop(word):
        if is_before_number or _is_letter_with_stop(before) or _is_letter_with_stop(after):
            return True
        if core.isupper():
            is_pronoun = core == "I" and before.islower()
            return not is_pronoun
    if _DOTTED_LETTERS.fullmatch(core):
        return True
    # The splitter sees only two words, because it would keep a long quotation in one piece. The
    # capital keeps text that is all in lower case from reading as one sentence.
    text = f"{core}. {bare(after).capitalize() or 'Then'}"
    languages = [language] if language else _languages_to_try(core, before)
    return bool(core) and any(len(sentencex.segment(code, text)) == 1 for code in languages)


def _languages_to_try(word: str, word_before: str) -> Sequence[str]:
    """Returns the languages whose abbreviations apply to a word whose language is unknown.

    Only English applies to an ordinary word, because "it" and "me" are abbreviations elsewhere.
    """
    is_like_a_title = word.istitle() and not ends_sentence(word_before)
    has_latin_vowel = re.search("[aeiouy]", word, re.IGNORECASE)
    return _COMMON_LANGUAGES if is_like_a_title or not has_latin_vowel else ("en",)


def _may_be_ordinal(word_before: str, language: str | None) -> bool:
    """Whether a number with a full stop can be an ordinal in this place."""
    if language:
        return bool(_LANGUAGES_WITH_ORDINAL_STOPS.fullmatch(language))
    return bool(_GERMAN_BEFORE_ORDINAL.fullmatch(word_before.lower()))


def _is_letter_with_stop(word: str) -> bool:
    """Only in scripts with letter case. In the others, one character is often a whole word."""
    core = bare(word)
    return len(core) == 1 and core.lower() != core.upper() and f"{core}." in word


def _begins_in_lower_case(word: str) -> bool:
    """Not so for "iPhone", nor in Georgian, whose sentences begin without a capital."""
    core = bare(word)
    return core.islower() and core[0].title() != core[0]


def _without_closing_marks(word: str) -> str:
    return word.rstrip(f" {_QUOTES_AND_CLOSING_BRACKETS}")
