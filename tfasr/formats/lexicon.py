"""Pronunciation lexicons in the forms of CMUdict, Sphinx, Kaldi and the Montreal Forced Aligner."""

import functools
import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.formats.text import ascii_split, check_separator, read_lines
from tfasr.formats.words import Vocabulary, bare, fold, without_markers

Pronunciation = tuple[str, ...]
Pronunciations = Mapping[str, tuple[Pronunciation, ...]]

VARIANT_MARK = re.compile(r"(?<=.)\(\d+\)$")
_LOG = logging.getLogger(__name__)
_STRESSED_VOWEL = re.compile(r"(A[AEHOWXY]|E[HRY]|I[HXY]|O[WY]|U[HW]|AXR)[012]", re.IGNORECASE)
_NUMBERED_PHONE = re.compile(r"[a-z]+\d", re.IGNORECASE)
_DECIMAL = re.compile(r"\d*\.\d+(e-?\d+)?|\de-\d+")
_HEADER = re.compile(r"(word|spelling)s? (phone|phoneme|pronunciation)s?", re.IGNORECASE)
_COMMENT_OR_DISAMBIGUATOR = re.compile(r"\s+#(?:\s.*|\d*)$")


class Lexicon(dict[str, tuple[Pronunciation, ...]]):
    """Each folded word's pronunciations. Do not change one after it has been searched."""

    def find(self, word: str) -> str | None:
        """The entry for a word in any case, with any punctuation around it."""
        return self._vocabulary.find(word)

    def missing_words(self, text: str) -> list[str]:
        """The words of `text` that have no entry. Markers and lone punctuation need none."""
        return [w for w in without_markers(text).split() if not self.find(w) and bare(w)]

    def extended(self, more: Pronunciations) -> "Lexicon":
        """A lexicon with the words and the variants of both."""
        added = {word: tuple(dict.fromkeys((*more[word], *self.get(word, ())))) for word in more}
        return Lexicon({**self, **added})

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.keys())

    def __reduce__(self) -> tuple[type, tuple[Pronunciations]]:
        return Lexicon, (dict(self),)


def as_lexicon(pronunciations: Pronunciations) -> Lexicon:
    """Wraps a plain dictionary."""
    return pronunciations if isinstance(pronunciations, Lexicon) else Lexicon(pronunciations)


class _Entry(NamedTuple):
    where: str
    word: str
    fields: list[str]


def read_lexicon(path: PathLike) -> Lexicon:
    """Reads lines of `word phone phone ...`, and returns each folded word's pronunciations.

    Variant marks (`WORD(2)`), comments, disambiguation symbols (`#1`), ARPAbet stress digits and
    the probabilities of Kaldi's `lexiconp.txt` are dropped. Before a tab, a word may hold spaces.
    """
    entries = _split_words(
        [
            (where, _COMMENT_OR_DISAMBIGUATOR.sub("", line))
            for where, line in read_lines(path)
            if not line.startswith((";;;", "##", "# "))
        ]
    )
    if not entries:
        raise InputError(f"The lexicon {path} holds no words.")
    check_separator(path, {entry.word for entry in entries}, "word")
    if _HEADER.fullmatch(" ".join([entries[0].word, *entries[0].fields])):
        _LOG.info("%s: this line is a header, and no entry.", entries.pop(0).where)
    while _drop_probabilities(entries):
        pass
    lexicon = Lexicon()
    for entry, phones in zip(entries, clean_phones([e.fields for e in entries]), strict=True):
        if not phones:
            raise InputError(
                f"{entry.where}: {entry.word} has no phones. Write `word phone phone ...`."
            )
        word = fold(VARIANT_MARK.sub("", entry.word))
        if phones not in (known := lexicon.get(word, ())):
            lexicon[word] = (*known, phones)
    return lexicon


def chosen_lexicon(
    known: Lexicon | None, other: PathLike | None, extra: PathLike | None
) -> Lexicon | None:
    """A model's lexicon or the `other` one in its place, with the `extra` one added."""
    lexicon = read_lexicon(other) if other else known
    return (lexicon or Lexicon()).extended(read_lexicon(extra)) if extra else lexicon


def _split_words(lines: list[tuple[str, str]]) -> list[_Entry]:
    """A word ends at the line's first tab or, if it has none, at its first ASCII space.

    Unless all lines have a tab, what looks like a phone after a space is not part of the word.
    """
    columns = []
    for _, line in lines:
        word = line.partition("\t")[0] if "\t" in line else ascii_split(line)[0]
        columns.append((word.split(), line[len(word) :].split()))
    tabbed = all("\t" in line for _, line in lines)
    phones = set() if tabbed else {field for _, fields in columns for field in fields}
    entries = []
    for (where, _), ((word, *rest), fields) in zip(lines, columns, strict=True):
        if not fields or all(part in phones or _DECIMAL.fullmatch(part) for part in rest):
            entries.append(_Entry(where, word, rest + fields))
        else:
            entries.append(_Entry(where, " ".join([word, *rest]), fields))
    return entries


def _drop_probabilities(entries: list[_Entry]) -> bool:
    """Drops one column of numbers. 0 and 1 are phones in X-SAMPA, so the whole file decides."""
    firsts = [entry.fields for entry in entries if entry.fields]
    decimals = [fields for fields in firsts if _DECIMAL.fullmatch(fields[0])]
    whole = [fields for fields in firsts if fields[0] in ("0", "1") and fields[1:]]
    is_column = 1 < len(whole) == len(entries) or (
        decimals and 2 * len(decimals + whole) > len(entries)
    )
    dropped = decimals + whole if is_column else decimals
    for fields in dropped:
        del fields[0]
    return bool(dropped)


def clean_phones(pronunciations: Sequence[Iterable[str]]) -> list[Pronunciation]:
    """Drops the stress digits if all these together are in ARPAbet. Tones and letter case stay."""
    counts = Counter(phone for phones in pronunciations for phone in phones)
    names = {phone: unicodedata.normalize("NFC", phone) for phone in counts}
    numbered = [phone for phone in counts if _NUMBERED_PHONE.fullmatch(phone)]
    vowels = [phone for phone in numbered if _STRESSED_VOWEL.fullmatch(phone)]
    if (
        2 * len(vowels) > len(numbered)
        and all(phone[-1] in "012" for phone in numbered)
        and any(vowel.isupper() or vowel[-1] == "0" for vowel in vowels)
    ):
        names |= {vowel: vowel[:-1] for vowel in vowels}
    return [tuple(map(names.__getitem__, phones)) for phones in pronunciations]


def encode_lexicon(lexicon: Pronunciations) -> str:
    """JSON, for directories that tfasr writes. Unlike the text forms, it is never ambiguous."""
    return json.dumps(lexicon, ensure_ascii=False, sort_keys=True)


def decode_lexicon(text: bytes | str) -> Lexicon:
    """Undoes `encode_lexicon`."""
    entries = json.loads(text).items()
    return Lexicon({word: tuple(map(tuple, variants)) for word, variants in entries})
