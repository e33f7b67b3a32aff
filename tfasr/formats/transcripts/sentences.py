"""Finds the ends of sentences and clauses in words that a model has punctuated.

A full stop that may belong to an abbreviation ends no sentence: a missed end only makes a subtitle
longer, while a wrong one parts a title from its name.
"""

import re
from collections.abc import Sequence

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
_DOTTED_LETTERS = re.compile(r"(?:[^\W\d_]{1,2}\.)+[^\W\d_]")  # As in "U.S.", "Ph.D." and "z.B.".

# These are usually followed by a name or, in German, by a noun.
_ABBREVIATIONS = re.compile(
    "mr|mrs|ms|messrs|dr|prof|st|mt|rev|hon|capt|lt|sgt|jr|sr|vs|v|cf|approx"
    "|hr|bzw|ca|vgl|ggf|inkl|evtl|sog|mio|mrd|dipl|ing"  # German.
    "|mme|mlle|mgr|sra|srta|dra|sig|dott|avv|dna"  # The Romance languages.
    "|dhr|mevr|np|tzw|inż|doc|tzv|např"  # Dutch, Polish and Czech.
    "|\u0433|\u0443\u043b|\u043f\u0440\u043e\u0444|\u03ba"  # Russian and Greek.
)
# These are also words, so they count only with a capital.
_TITLES = re.compile("Gen|Col|Gov|Sen|Rep|Pres|Fr")
_ABBREVIATIONS_BEFORE_NUMBERS = re.compile(
    "no|nos|nr|vol|fig|art|abs|ch|pp|tel|jan|feb|apr|aug|sep|sept|oct|okt|nov|dec|dez"
)
# German writes an ordinal with a full stop, and a capital follows: "am 3. Oktober".
_WORDS_BEFORE_ORDINALS = re.compile("am|im|vom|zum|zur|beim|der|die|das|den|dem|des|ihren|seinen")
_MOST_ORDINAL_DIGITS = 3


def sentence_starts(words: Sequence[str]) -> list[int]:
    """The positions of the words that begin a sentence, other than the first."""
    has_capitals = any(word != word.lower() for word in words)
    starts = []
    for position in range(1, len(words)):
        if not ends_sentence(words[position - 1]):
            continue
        if has_capitals and _begins_in_lower_case(words[position]):
            continue
        if not is_abbreviation(words, position - 1):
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


def is_abbreviation(words: Sequence[str], position: int) -> bool:
    """Whether the word's full stop marks an abbreviation, an initial or a part of a number."""
    word = words[position]
    if not word.endswith(".") or word.endswith(".."):
        return False
    core = bare(word)
    before = words[position - 1] if position else ""
    after = words[position + 1] if position + 1 < len(words) else ""
    is_before_number = after[:1].isdigit()
    if core.isdigit():
        is_ordinal = bool(_WORDS_BEFORE_ORDINALS.fullmatch(before.lower()))
        return len(core) <= _MOST_ORDINAL_DIGITS and (is_before_number or is_ordinal)
    if _ABBREVIATIONS.fullmatch(core.lower()) or _TITLES.fullmatch(core):
        return True
    if _is_letter_with_stop(word):
        if is_before_number or _is_letter_with_stop(before) or _is_letter_with_stop(after):
            return True
        is_pronoun = core == "I" and before.islower()
        return core.isupper() and not is_pronoun
    if is_before_number and _ABBREVIATIONS_BEFORE_NUMBERS.fullmatch(core.lower()):
        return True
    return bool(_DOTTED_LETTERS.fullmatch(core))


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
