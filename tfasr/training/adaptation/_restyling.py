"""Rewrites transcripts in the style of a model, so that training does not teach it another.

Prepared transcripts are in one case, and usually have no punctuation. Their words stay, and take
their capitals and punctuation from what the model itself made of the same speech.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from tfasr.formats.words import bare, caseless, fold

_SENTENCE_ENDS = (".", "?", "!")


def restyled(transcripts: Sequence[str], hypotheses: Sequence[str]) -> list[str]:
    """Each transcript, written in the way of its hypothesis."""
    usual_forms = _usual_forms(hypotheses)
    return [
        _restyled(_words(transcript), _words(hypothesis), usual_forms)
        for transcript, hypothesis in zip(transcripts, hypotheses, strict=True)
    ]


def _words(text: str) -> list[str]:
    return [word for word in text.split() if bare(word)]


def _key(word: str) -> str:
    return caseless(bare(word))


def _starts_sentence(words: Sequence[str], position: int) -> bool:
    return position == 0 or words[position - 1].endswith(_SENTENCE_ENDS)


def _usual_forms(hypotheses: Sequence[str]) -> dict[str, str]:
    """How the model most often writes each word within a sentence."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for words in map(_words, hypotheses):
        for position, word in enumerate(words):
            if not _starts_sentence(words, position):
                counts[_key(word)][bare(word)] += 1
    return {key: forms.most_common(1)[0][0] for key, forms in counts.items()}


def _restyled(said: list[str], found: list[str], usual_forms: dict[str, str]) -> str:
    has_capitals = any(word != word.lower() for word in found or usual_forms.values())
    written: list[str] = []
    for word, position in _pairs(said, found):
        twin = found[position] if position is not None else ""
        is_same = _key(twin) == _key(word)
        is_inside = position is not None and not _starts_sentence(found, position)
        if is_same and is_inside:
            form = bare(twin)
        elif _key(word) in usual_forms:
            form = usual_forms[_key(word)]
        elif is_same and not twin.istitle():
            form = bare(twin)
        elif is_inside and twin.istitle():  # The model took it for another name.
            form = fold(bare(word)).capitalize()
        else:
            form = fold(bare(word))
        if has_capitals and _starts_sentence(written, len(written)):
            form = form[0].upper() + form[1:]
        before, after = _marks(word)
        if not (before or after):  # Punctuation that the user kept goes before the model's.
            before, after = _marks(twin)
            if position == len(found) - 1:  # The closing mark goes to the last word that was said.
                after = ""
        written.append(before + form + after)
    if written and found and not _marks(said[-1])[1]:
        before, _ = _marks(written[-1])
        written[-1] = before + bare(written[-1]) + _marks(found[-1])[1]
    return " ".join(written)


def _marks(word: str) -> tuple[str, str]:
    """The punctuation before and after a word."""
    if not word:
        return "", ""
    before, _, after = word.partition(bare(word))
    return before, after


def _pairs(said: list[str], found: list[str]) -> Iterator[tuple[str, int | None]]:
    """The words to write, each with the position of its counterpart in `found`, if it has one."""
    blocks = Levenshtein.opcodes(list(map(_key, said)), list(map(_key, found))).as_matching_blocks()
    said_start = found_start = 0
    for block in blocks:  # The last is empty, and lies at the end of both.
        missed, positions = said[said_start : block.a], range(found_start, block.b)
        instead = found[found_start : block.b]
        if _is_same_number(missed, instead):
            missed = list(map(bare, instead))
        for number, word in enumerate(missed):
            # Words are paired from the end, where a phrase has its punctuation.
            place = len(positions) - len(missed) + number
            yield word, positions[place] if place >= 0 else None
        for offset in range(block.size):
            yield said[block.a + offset], block.b + offset
        said_start, found_start = block.a + block.size, block.b + block.size


def _is_same_number(said: list[str], found: list[str]) -> bool:
    """Whether the model wrote digits for just these English words."""
    if not any(character.isdigit() for character in "".join(found)):
        return False
    return _english_normalizer()(" ".join(said)) == _english_normalizer()(" ".join(found))


@functools.cache
def _english_normalizer() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer()
