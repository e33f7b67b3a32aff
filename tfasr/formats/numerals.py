"""The words that say a numeral, from the rules of Unicode's CLDR through unicode-rbnf."""

import functools
import re

from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from tfasr.formats.words import fold, plain_typography, spoken

MOST_DIGITS = 12  # Of a number that is said as a whole.

_engine = functools.cache(RbnfEngine.for_language)


@functools.cache
def number_languages() -> tuple[str, ...]:
    """Returns the codes of the languages whose number words are known."""
    return tuple(RbnfEngine.get_supported_languages())


@functools.lru_cache(maxsize=4096)
def number_words(number: int | str, language: str, kinds: str) -> frozenset[str]:
    """Spells a number, in lower case, by each of a language's rule sets that matches `kinds`.

    Args:
        number: An integer, or a decimal such as "3.5".
        language: One of `number_languages`.
        kinds: A pattern for the start of the rule sets' names: numbering, cardinal or ordinal.
    """
    engine = _engine(language)
    found = set()
    for name, rules in engine.rulesets.items():
        if not rules.is_private and re.match(f"spellout-({kinds})", name):
            try:
                text = engine.format_number(number, ruleset_names=[name]).text
            except (RbnfError, RecursionError):
                continue
            found.add(fold(spoken(plain_typography(text), "drop")))
    return frozenset(found)


def whole_number_words(number: int, language: str, kinds: str) -> set[str]:
    """Returns `number_words` without the library's faults, and with the usual short forms."""
    words = set(number_words(number, language, kinds))
    for divisor in (10, 100, 1000):  # unicode-rbnf drops zeros, as from the Hungarian 10,000.
        if number >= divisor:
            words -= number_words(number // divisor, language, kinds)
    if 100 <= number < 200 or 1000 <= number < 2000:  # "Hundert" is short for "einhundert".
        ones = number_words(1, language, "cardinal")
        words |= {word.removeprefix(one).strip() for word in words for one in ones}
    return words


def decimal_point_names(language: str) -> set[str]:
    """Returns the word between the digits of 3.3, such as "point"."""
    spelled = (words.split() for words in number_words("3.3", language, "numbering|cardinal"))
    return {words[1] for words in spelled if len(words) == 3}
