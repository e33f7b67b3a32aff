"""Chooses the phones that get a second symbol for the end of a word."""

from collections import Counter
from collections.abc import Iterable

from tfasr.formats.words import without_markers
from tfasr.units.kinds import Phones

_LEAST_COUNT = 20


def common_word_ends(texts: Iterable[str], phones: Phones) -> list[str]:
    """The phones that `texts` often have at the end of a word, and often elsewhere too.

    Any other phone keeps one symbol. A symbol that training seldom sees would shut out the new
    words that need it.
    """
    words = Counter(word for text in texts for word in without_markers(text).split())
    at_end, elsewhere = Counter[str](), Counter[str]()
    for word, count in words.items():
        usual = next(iter(phones.pronunciations(word)), ())
        for position, phone in enumerate(usual, 1):
            (at_end if position == len(usual) else elsewhere)[phone] += count
    return [p for p in phones.symbols if min(at_end[p], elsewhere[p]) >= _LEAST_COUNT]
