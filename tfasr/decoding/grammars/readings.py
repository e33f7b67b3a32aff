"""The letters that a written word or a numeral stands for, without capitals, marks or spaces."""

import functools
import itertools
import re
import unicodedata

from tfasr.formats.numerals import (
    MOST_DIGITS,
    decimal_point_names,
    number_languages,
    whole_number_words,
)
from tfasr.formats.words import caseless, is_punctuation

CURRENCIES = {"$": ("dollars", "dollar"), "€": ("euros", "euro"), "£": ("pounds", "pound")}

_ENGLISH_SIGNS = {"%": ("percent",), "&": ("and",), "+": ("plus",), "@": ("at",), "#": ("number",)}
_NUMERAL_OR_CHARACTER = re.compile(r"[$€£]?[0-9]+(?:[.,][0-9]+)*|.")
_NUMERAL = re.compile(r"([$€£]?)([0-9]+(?:[.,][0-9]+)*)")
_GROUPED_THOUSANDS = re.compile(r"[1-9][0-9]{,2}([.,][0-9]{3})+")
_DECIMAL = re.compile(r"([0-9]+)[.,]([0-9]+)")
_ORDINAL = re.compile(r"([0-9]+)(st|nd|rd|th|e|er|re|me|de|ste|o|a)")
_LONGEST_ORDINAL_ENDING = 2
_MOST_READINGS = 64


def letters_of(text: str) -> str:
    """Returns the text in lower case, without its punctuation and spaces."""
    if text.isascii() and text.isalnum():
        return text.lower()
    return "".join(c for c in caseless(text) if not (c.isspace() or is_punctuation(c)))


def without_accents(letters: str) -> str:
    """Returns the base letters."""
    return "".join(c for c in unicodedata.normalize("NFD", letters) if not unicodedata.combining(c))


def ways_to_say(word: str, language: str) -> list[str]:
    """Returns a word as it is written, and with its numerals and signs put into words."""
    if word.isalpha():
        return [word]
    ordinal = _ORDINAL.fullmatch(letters_of(word))
    if ordinal and (said := _whole(ordinal[1], language, "ordinal")):
        return [word, *said]
    parts = [
        [f" {said} " for said in _said(part, language)] or [part]
        for part in _NUMERAL_OR_CHARACTER.findall(word)
    ]
    ways = map("".join, itertools.islice(itertools.product(*parts), _MOST_READINGS))
    return list(dict.fromkeys([word, *(" ".join(way.split()) for way in ways)]))


@functools.lru_cache(maxsize=4096)
def readings_of(written: str, language: str) -> tuple[str, ...]:
    """Returns the letters that a model may mean by a numeral or a sign, such as `21` or `%`.

    An ordinal also comes without its last letters, since the model writes those, as in `21st`.
    """
    readings = [written] if len(written) == 1 else []
    readings += map(letters_of, _said(written, language))
    if written.isdigit():
        ordinals = map(letters_of, _whole(written, language, "ordinal"))
        cuts = range(_LONGEST_ORDINAL_ENDING + 1)
        readings += [ordinal[: len(ordinal) - cut] for ordinal in ordinals for cut in cuts]
    return tuple(filter(None, dict.fromkeys(readings)))


def _said(written: str, language: str) -> list[str]:
    """Returns the words for a numeral or a sign, and none for any other character."""
    match = _NUMERAL.fullmatch(written)
    if not match:
        signs = CURRENCIES | (_ENGLISH_SIGNS if language == "en" else {})
        return list(signs.get(written, ()))
    currency, number = match.groups()
    ways = []
    if number.isdigit() or _GROUPED_THOUSANDS.fullmatch(number):
        ways += _integer(re.sub("[.,]", "", number), language)
    if (decimal := _DECIMAL.fullmatch(number)) and language in number_languages():
        whole, fraction = (_integer(part, language) for part in decimal.groups())
        points = sorted(decimal_point_names(language))
        ways += map(" ".join, itertools.product(whole, points, fraction))
    if currency:
        return [f"{way} {name}" for way in ways for name in CURRENCIES[currency]]
    return ways


def _integer(digits: str, language: str) -> list[str]:
    """Returns the words for the whole number, and for its digits one by one."""
    names = [_whole(digit, language, "numbering")[:1] or [digit] for digit in digits]
    ways = [*_whole(digits, language, "numbering|cardinal"), " ".join(name for (name,) in names)]
    if language == "en":
        ways += [ways[-1].replace("zero", name) for name in ("oh", "o")]
        ways += [f"a {way}" for way in ways if way.startswith(("hundred", "thousand"))]
        if len(digits) in (3, 4) and digits[-2] != "0":  # As in "room two fifteen".
            halves = (_whole(half, language, "cardinal") for half in (digits[:-2], digits[-2:]))
            ways += map(" ".join, itertools.product(*halves))
        if digits == "00":  # As in "10:00".
            ways += ["o'clock", ""]
    return list(dict.fromkeys(ways))


def _whole(digits: str, language: str, kinds: str) -> list[str]:
    is_number = digits.isascii() and len(digits) <= MOST_DIGITS and str(int(digits)) == digits
    if not is_number or language not in number_languages():
        return []
    # A rule set for years may give digits.
    words = whole_number_words(int(digits), language, kinds)
    return sorted(said for said in words if not re.search("[0-9]", said))
