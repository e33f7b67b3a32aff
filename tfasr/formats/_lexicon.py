"""Pronunciation lexicons in the forms of CMUdict, Sphinx and Kaldi."""

import json
import re
import unicodedata
from collections.abc import Iterable

from tfasr._errors import InputError
from tfasr.config._base import PathLike
from tfasr.formats._text import fold, read_lines

Pronunciation = tuple[str, ...]
Lexicon = dict[str, tuple[Pronunciation, ...]]

VARIANT_MARK = re.compile(r"(?<=.)\(\d+\)$")
_STRESSED_VOWEL = re.compile(r"(A[AEHOWXY]|E[HRY]|I[HXY]|O[WY]|U[HW]|AXR)[012]", re.IGNORECASE)
_PROBABILITY = re.compile(r"\d*\.\d+(e-?\d+)?|\de-\d+")


def read_lexicon(path: PathLike) -> Lexicon:
    """Reads lines of `word phone phone ...`, and returns each folded word's pronunciations.

    Variant marks (`WORD(2)`), comments, ARPAbet stress digits and the probabilities of Kaldi's
    `lexiconp.txt` are dropped.
    """
    lexicon: Lexicon = {}
    for where, line in read_lines(path):
        if line.startswith((";;;", "##", "# ")):
            continue
        word, *fields = re.split(r"\s#(?:\s|$)", line)[0].split()
        while fields and (_PROBABILITY.fullmatch(fields[0]) or (fields[0] == "1" and fields[1:])):
            del fields[0]
        if not fields:
            raise InputError(f"{where}: {word} has no phones. Write `word phone phone ...`.")
        word, phones = fold(VARIANT_MARK.sub("", word)), clean_phones(fields)
        if phones not in (known := lexicon.get(word, ())):
            lexicon[word] = (*known, phones)
    if not lexicon:
        raise InputError(f"The lexicon {path} holds no words.")
    return lexicon


def clean_phones(phones: Iterable[str]) -> Pronunciation:
    """Drops ARPAbet's stress digits. Other digits, such as tones, and letter case stay."""
    return tuple(
        phone[:-1] if _STRESSED_VOWEL.fullmatch(phone) else unicodedata.normalize("NFC", phone)
        for phone in phones
    )


def missing_words(text: str, lexicon: Lexicon) -> list[str]:
    """The words of `text` that have no pronunciation."""
    return [word for word in text.split() if fold(word) not in lexicon]


def encode_lexicon(lexicon: Lexicon) -> str:
    """JSON, for directories that tfasr writes. Unlike the text forms, it is never ambiguous."""
    return json.dumps(lexicon, ensure_ascii=False, sort_keys=True)


def decode_lexicon(text: bytes | str) -> Lexicon:
    """Undoes `encode_lexicon`."""
    return {word: tuple(map(tuple, variants)) for word, variants in json.loads(text).items()}
