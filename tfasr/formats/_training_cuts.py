"""Cuts the matched speech of an alignment into utterances for training."""

import itertools
from collections.abc import Iterator

import numpy as np

from tfasr.formats._aligned import Aligned, Alignment
from tfasr.formats._times import Interval
from tfasr.formats._words import is_unspaced

_LONGEST_CUT_SECONDS = 15.0
_MARGIN_SECONDS = 0.25
_FEWEST_WORDS_BESIDE_A_MISMATCH = 3


def training_cuts(alignment: Alignment) -> Iterator[Interval]:
    """Runs of matched words, cut at their longest pauses until they are short.

    Words without phones, such as "$60", end a run as mismatches do: nobody has checked them.
    """
    parts: list[Interval] = [*alignment.words, *alignment.unmatched]
    parts.sort(key=lambda part: (part.start, isinstance(part, Aligned)))
    checked = {phone.position for phone in alignment.phones}
    is_usable = [isinstance(part, Aligned) and part.position in checked for part in parts]
    labels = [part.label for part in parts]
    starts = [part.start for part in parts]
    ends = [part.end for part in parts]
    pauses = np.maximum(np.subtract([*starts, alignment.seconds], [0, *ends]), 0)
    margins = np.minimum(pauses / 2, _MARGIN_SECONDS)
    space = "" if is_unspaced(["".join(labels)]) else " "

    groups = itertools.groupby(range(len(parts)), is_usable.__getitem__)
    runs = [list(run) for usable, run in groups if usable]
    fewest_words = min(_FEWEST_WORDS_BESIDE_A_MISMATCH, len(parts))
    waiting = [run for run in reversed(runs) if len(run) >= fewest_words]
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
