"""Error rates over a corpus, counted as sclite counts them."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np

from tfasr._errors import InputError, some_of
from tfasr.formats._text import fold

_LOG = logging.getLogger(__name__)
_RESAMPLINGS = 2000
_GAP_COST, _SUBSTITUTION_COST = 3, 4
_PAIR, _INSERT, _DELETE = range(3)
Pair = tuple[str, str]


@dataclass(frozen=True)
class Score:
    """Rates are in percent of the reference. An empty reference counts as one word for that.

    Attributes:
        interval: The 95% bootstrap interval of `wer`, resampling utterances.
        alignments: For each utterance, `(reference, hypothesis)` words, with "" for a gap.
    """

    wer: float
    cer: float
    interval: tuple[float, float]
    errors: int
    words: int
    substitutions: int
    deletions: int
    insertions: int
    alignments: dict[str, list[Pair]]


def score(references: Mapping[str, str], hypotheses: Mapping[str, str]) -> Score:
    """Scores texts by utterance id, ignoring letter case and Unicode form.

    A missing hypothesis counts as empty, with a warning. One without a reference is an error.
    """
    if not references:
        raise InputError("There are no references to score against.")
    if unknown := [key for key in hypotheses if key not in references]:
        raise InputError(f"These hypotheses have no reference: {some_of(unknown)}.")
    if missing := [key for key in references if key not in hypotheses]:
        _LOG.warning("No hypothesis, so all words count as deleted: %s.", some_of(missing))
    texts = {key: (fold(text), fold(hypotheses.get(key, ""))) for key, text in references.items()}
    alignments = {key: _align(ref.split(), hyp.split()) for key, (ref, hyp) in texts.items()}
    errors = np.array([sum(ref != hyp for ref, hyp in pairs) for pairs in alignments.values()])
    words = np.array([len(ref.split()) for ref, _ in texts.values()])
    wrong = [(ref, hyp) for pairs in alignments.values() for ref, hyp in pairs if ref != hyp]
    character_errors = sum(edit_distance(ref, hyp) for ref, hyp in texts.values())
    return Score(
        wer=_percent(errors.sum(), words.sum()),
        cer=_percent(character_errors, sum(len(ref) for ref, _ in texts.values())),
        interval=_interval(errors, words),
        errors=len(wrong),
        words=int(words.sum()),
        substitutions=sum(all(pair) for pair in wrong),
        deletions=sum(not hyp for _, hyp in wrong),
        insertions=sum(not ref for ref, _ in wrong),
        alignments=alignments,
    )


def edit_distance(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """The least number of substitutions, deletions and insertions."""
    if not reference:
        return len(hypothesis)
    return int(kaldialign.edit_distance(reference, hypothesis)["total"])


def confusions(result: Score) -> list[tuple[Pair, int]]:
    """Each kind of error with its count, the commonest first."""
    pairs = (pair for pairs in result.alignments.values() for pair in pairs)
    return Counter(pair for pair in pairs if pair[0] != pair[1]).most_common()


def summary(result: Score) -> str:
    """The figures on one line."""
    return (
        f"WER {result.wer:.2f}% [{result.errors} / {result.words}, {result.insertions} ins, "
        f"{result.deletions} del, {result.substitutions} sub], 95% interval "
        f"{result.interval[0]:.2f} to {result.interval[1]:.2f}; CER {result.cer:.2f}%"
    )


def aligned_errors(result: Score) -> str:
    """The utterances with errors, word above word."""
    lines = []
    for key, pairs in result.alignments.items():
        marks = ["" if ref == hyp else "S" if ref and hyp else "ID"[not hyp] for ref, hyp in pairs]
        if any(marks):
            widths = [max(len(ref), len(hyp)) for ref, hyp in pairs]
            refs, hyps = ([word or "*" for word in row] for row in zip(*pairs, strict=True))
            lines.append(key)
            for title, row in (("ref", refs), ("hyp", hyps), ("", marks)):
                lines.append(f"  {title:3}  {' '.join(map(str.ljust, row, widths))}".rstrip())
    return "".join(line + "\n" for line in lines)


def _align(reference: list[str], hypothesis: list[str]) -> list[Pair]:
    """Aligns as sclite does. kaldialign has its costs, but breaks ties to other error counts."""
    heard, inserted = np.array(hypothesis, object), _GAP_COST * np.arange(len(hypothesis) + 1)
    moves = np.full((len(reference) + 1, len(hypothesis) + 1), _DELETE, np.int8)
    moves[0], costs = _INSERT, inserted
    for row, word in zip(moves[1:], reference, strict=True):
        paired = costs[:-1] + _SUBSTITUTION_COST * (heard != word)
        costs = costs + _GAP_COST
        costs[1:] = np.minimum(costs[1:], paired)
        costs = np.minimum.accumulate(costs - inserted) + inserted
        row[1:][costs[1:] == costs[:-1] + _GAP_COST] = _INSERT
        row[1:][costs[1:] == paired] = _PAIR
    pairs, i, j = [], len(reference), len(hypothesis)
    while i or j:
        said, found = int(moves[i, j] != _INSERT), int(moves[i, j] != _DELETE)
        i, j = i - said, j - found
        pairs.append((reference[i] if said else "", hypothesis[j] if found else ""))
    return pairs[::-1]


def _percent(errors: float, total: float) -> float:
    return float(100 * errors / max(total, 1))


def _interval(errors: np.ndarray, words: np.ndarray) -> tuple[float, float]:
    # kaldialign's bootstrap would align again with other costs, and divides by 0 on empty samples.
    random = np.random.default_rng(0)
    samples = (random.integers(len(words), size=len(words)) for _ in range(_RESAMPLINGS))
    rates = [_percent(errors[sample].sum(), words[sample].sum()) for sample in samples]
    low, high = np.percentile(rates, [2.5, 97.5])
    return float(low), float(high)
