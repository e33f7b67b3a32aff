"""Finds where a number in digits and some number words say the same thing.

The words come from Unicode's CLDR: its rules for spelling numbers out, through unicode-rbnf, and
its names for percent and the euro, through Babel.
"""

import functools
import re
from collections.abc import Collection

import babel
from babel.numbers import get_currency_name
from babel.units import format_unit

from tfasr.decoding.scoring.word_alignment import Slot, best_choice
from tfasr.formats.numerals import (
    MOST_DIGITS,
    decimal_point_names,
    number_languages,
    number_words,
    whole_number_words,
)
from tfasr.formats.words import caseless, fold, plain_typography, spoken

_NUMERAL = re.compile(r"(?P<prefix>€?)(?P<number>[0-9][0-9.,:/-]*?)-?(?P<suffix>[%€]|[^\W\d_]{,4})")
_SPACE_INSIDE_NUMERAL = re.compile(r"(?<=\d) (?=[%€])|(?<=€) (?=\d)|(?<=\d) (?=000\b)")
_GROUPED_THOUSANDS = re.compile(r"[1-9]\d{,2}([.,]\d{3})+")
_DECIMAL = re.compile(r"(\d+)[.,](\d+)")
_COMMON_NUMBERS = (*range(20), *range(20, 101, 10), 1000)
_LEAST_NUMBER_WORDS = 3
_LEAST_LETTERS = 3  # Shorter number words, such as the Danish "to", are common in other languages.
# Romanian is written with either a comma or a cedilla below s and t.
_LETTER_PATTERNS = dict.fromkeys("\u0219\u015f", "[\u0219\u015f]") | dict.fromkeys(
    "\u021b\u0163", "[\u021b\u0163]"
)


def language_of_numbers(vocabulary: Collection[str]) -> str | None:
    """Returns the language that has the most number words in a vocabulary of folded words."""
    counts = {}
    for language in number_languages():
        words = {word for n in _COMMON_NUMBERS for word in number_words(n, language, "numbering")}
        counts[language] = sum(len(word) >= _LEAST_LETTERS and word in vocabulary for word in words)
    language = max(counts, key=counts.__getitem__)
    return language if counts[language] >= _LEAST_NUMBER_WORDS else None


def plain_words(text: str) -> str:
    """Returns the text in lower case without punctuation, with "20 %" and "1 000" as one word."""
    words = spoken(plain_typography(text), "drop")
    return fold(_SPACE_INSIDE_NUMERAL.sub("", words))


def with_numbers_as_in(said: str, hypothesis: str, language: str) -> str:
    """Returns the hypothesis, with each right number written as the reference writes it.

    A number in digits is right where the reference has words that say it, and the other way round.
    All else stays as it is, so a wrong number is still an error.

    Args:
        said, hypothesis: The reference and the hypothesis, from `plain_words`.
        language: The language of the number words.
    """
    slots: list[Slot] = []
    for word in hypothesis.split():
        readings = _readings_in(said, word, language)
        slots.append(tuple(tuple(words.split()) for words in [word, *readings]))
    found = " ".join(best_choice(slots, said.split()))
    numerals = set(filter(_NUMERAL.fullmatch, said.split()))
    for numeral in sorted(numerals, key=lambda numeral: (-len(numeral), numeral)):
        for words in _readings_in(found, numeral, language):
            if f" {words} " not in f" {said} ":
                found = re.sub(rf"(?<!\S){re.escape(words)}(?!\S)", numeral, found)
    return found


def _readings_in(text: str, numeral: str, language: str) -> list[str]:
    """Returns the passages of a folded text that say a numeral such as "20%", "3rd" or "4,5"."""
    pattern = _pattern(numeral, language)
    return sorted({match[0] for match in pattern.finditer(text)}) if pattern else []


@functools.lru_cache(maxsize=4096)
def _pattern(numeral: str, language: str) -> re.Pattern[str] | None:
    match = _NUMERAL.fullmatch(numeral)
    if not match or sum(map(str.isdigit, numeral)) > MOST_DIGITS:
        return None
    number, sign = match["number"], match["prefix"] or match["suffix"]
    if sign in ("%", "€"):
        pattern = _number_pattern(number, language) + _any_of(_sign_names(sign, language))
    elif sign and number.isdigit():  # An ordinal, which must end as the numeral does.
        ordinals = number_words(int(number), language, "ordinal")
        pattern = _any_of([word for word in ordinals if word.endswith(caseless(sign)[-1])])
    elif sign:
        return None
    else:
        pattern = _number_pattern(number, language)
    return re.compile(rf"(?<!\S)(?=\S){pattern}(?!\S)")


def _number_pattern(number: str, language: str) -> str:
    """Matches a whole number, a decimal, or parts that are said one by one, as in "10:30"."""
    ways = []
    if _GROUPED_THOUSANDS.fullmatch(number):
        ways.append(_integer_pattern(re.sub(r"\D", "", number), language))
    if decimal := _DECIMAL.fullmatch(number):
        whole, fraction = (_integer_pattern(part, language) for part in decimal.groups())
        ways.append(whole + _any_of(decimal_point_names(language)) + fraction)
    elif not ways:
        ways.append(
            "".join(_integer_pattern(part, language) for part in re.findall(r"\d+", number))
        )
    return f"(?:{'|'.join(ways)})"


def _integer_pattern(digits: str, language: str) -> str:
    """Matches the number in any grammatical form, or its digits one by one."""
    one_by_one = "".join(
        _any_of([digit, *number_words(int(digit), language, "numbering|cardinal")])
        for digit in digits
    )
    if digits.startswith("0") and digits != "0":
        return one_by_one
    # Many languages write an ordinal as bare digits, or with a full stop, which is gone by now.
    kinds = "numbering|cardinal" if language.startswith("en") else "numbering|cardinal|ordinal"
    words = whole_number_words(int(digits), language, kinds)
    return f"(?:{_any_of(words)}|{one_by_one})"


def _any_of(spellings: Collection[str]) -> str:
    """Returns a pattern for any of these, with a space or a hyphen allowed before each letter."""
    patterns = [
        "".join(f"[ -]?{_LETTER_PATTERNS.get(c, re.escape(c))}" for c in re.sub("[ -]", "", words))
        for words in sorted(filter(None, spellings), key=len, reverse=True)
    ]
    return f"(?:{'|'.join(patterns)})" if patterns else "(?!)"


def _sign_names(sign: str, language: str) -> set[str]:
    """Returns the sign, and its name in each plural form."""
    if not babel.localedata.exists(language):
        return {sign}
    counts = (1, 2, 5, 20, 100)
    if sign == "€":
        names = [get_currency_name("EUR", count, language) for count in counts]
    else:
        names = [format_unit(count, "concentr-percent", locale=language) for count in counts]
    return {sign, *(fold(re.sub(r"\d", "", name)) for name in names)}
