"""Cuts the matched speech of an alignment into utterances for training."""

import itertools
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tfasr.formats.transcripts._times import Interval
from tfasr.formats.transcripts.aligned import Aligned, Alignment
from tfasr.formats.words import is_unspaced

_LONGEST_CUT_SECONDS = 15.0
_MARGIN_SECONDS = 0.25
_FEWEST_WORDS_BESIDE_A_MISMATCH = 3
_FEWEST_PHONES_BESIDE_A_MISMATCH = 12
# If a larger share of the words is misread, the text may be another's, and short runs are chance.
_USUAL_MISREAD_SHARE = 0.2
_FEWEST_WORDS_IN_A_DOUBTFUL_TEXT = 10


def training_cuts(alignment: Alignment) -> Iterator[Interval]:
    """Runs of matched words, cut at their longest pauses until they are short.

    Words without phones, such as "$60", end a run as mismatches do: nobody has checked them.
    """
    parts: list[Interval] = [*alignment.words, *alignment.unmatched]
    parts.sort(key=lambda part: (part.start, isinstance(part, Aligned)))
    by_position = Counter(phone.position for phone in alignment.phones)
    phones = [by_position[part.position] if isinstance(part, Aligned) else 0 for part in parts]
    labels = [part.label for part in parts]
    starts = [part.start for part in parts]
    ends = [part.end for part in parts]
    pauses = np.maximum(np.subtract([*starts, alignment.seconds], [0, *ends]), 0)
    margins = np.minimum(pauses / 2, _MARGIN_SECONDS)
    space = "" if is_unspaced(["".join(labels)]) else " "

    groups = itertools.groupby(range(len(parts)), lambda n: phones[n] > 0)
    runs = [list(run) for has_phones, run in groups if has_phones]
    if not all(phones):
        fewest_words = _fewest_words(alignment)
        runs = [run for run in runs if len(run) >= fewest_words]
        runs = [r for r in runs if sum(phones[n] for n in r) >= _FEWEST_PHONES_BESIDE_A_MISMATCH]
    waiting = runs[::-1]
    while waiting:
        run = waiting.pop()
        first, last = run[0], run[-1]
        if ends[last] - starts[first] <= _LONGEST_CUT_SECONDS or first == last:
            text = space.join(labels[first : last + 1])
            yield Interval(text, starts[first] - margins[first], ends[last] + margins[last + 1])
        else:
            edge = max(len(run) // 8, 1)
            cut = edge + int(pauses[first + edge : last + 2 - edge].argmax())
            waiting += [run[cut:], run[:cut]]


def _fewest_words(alignment: Alignment) -> int:
    misread = sum(len(mark.positions) for mark in alignment.unmatched if mark.kind == "misread")
    if misread > _USUAL_MISREAD_SHARE * (misread + len(alignment.words)):
        return _FEWEST_WORDS_IN_A_DOUBTFUL_TEXT
    return _FEWEST_WORDS_BESIDE_A_MISMATCH
