"""SubRip and WebVTT cues, of at most two lines of 42 columns and seven seconds.

A cue ends with its sentence or at a pause. Where a cue or a line is too long, it is split after a
comma if it has one.
"""

import html
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from tfasr.formats.transcripts._times import Interval
from tfasr.formats.transcripts.sentences import (
    ends_clause,
    is_abbreviation,
    is_trailing_punctuation,
    sentence_starts,
)

VTT_HEADER = "WEBVTT\n\n"

_COLUMNS = 42
_LONGEST_SECONDS = 7.0
_PAUSE_SECONDS = 0.7
# A split at a comma must leave this much on both sides, so that "Well," does not stand alone.
_LEAST_CLAUSE_COLUMNS = 10
# A cue stays on after its last word, for long enough to be read, unless the next one begins.
_LINGER_SECONDS = 0.3
_SHORTEST_SECONDS = 1.0
_COLUMNS_A_SECOND = 17


class Subtitles:
    """Numbers the cues of one file, whose words may come in several parts."""

    def __init__(self, format: str) -> None:
        self._is_vtt = format == "vtt"
        self._count = 0
        self._latest_start = 0.0
        self._ends: dict[int, float] = {}  # Of each channel's latest cue.

    def cues(
        self, words: Mapping[int, Sequence[Interval]], space: str, language: str | None
    ) -> str:
        """The cues of the next words of each channel. Those of different channels may overlap."""
        timed = [
            cue
            for channel in words
            for cue in self._timed(channel, words[channel], space, language)
        ]
        texts = []
        for start, end, lines in sorted(timed):
            self._count += 1
            self._latest_start = start
            times = f"{self._time(start)} --> {self._time(end)}"
            texts.append("\n".join([str(self._count), times, *map(self._escaped, lines), "\n"]))
        return "".join(texts)

    def _timed(
        self, channel: int, words: Sequence[Interval], space: str, language: str | None
    ) -> Iterator[tuple[float, float, list[str]]]:
        groups = list(_groups(_with_punctuation_attached(words, space), space, language))
        for group, after in zip(groups, [*groups[1:], None], strict=False):
            lines = _lines([word.label for word in group], space, language)
            start = max(group[0].start, self._ends.get(channel, 0.0), self._latest_start)
            reading = _width("".join(lines)) / _COLUMNS_A_SECOND
            end = max(group[-1].end + _LINGER_SECONDS, start + max(reading, _SHORTEST_SECONDS))
            end = min(end, start + _LONGEST_SECONDS, after[0].start if after else end)
            self._ends[channel] = max(end, start + 0.01)
            yield start, self._ends[channel], lines

    def _time(self, seconds: float) -> str:
        whole, thousandths = divmod(round(1000 * seconds), 1000)
        clock = f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
        return f"{clock}{'.' if self._is_vtt else ','}{thousandths:03}"

    def _escaped(self, line: str) -> str:
        if self._is_vtt:
            return html.escape(line, quote=False)
        # SubRip has no escapes. An invisible word joiner keeps players from seeing a tag or a time.
        return re.sub(r"[<{\\]|--(?=>)", "\\g<0>\u2060", line)


def _with_punctuation_attached(words: Sequence[Interval], space: str) -> list[Interval]:
    """Joins a lone mark to the word before it, so that no cue or line begins with one."""
    attached: list[Interval] = []
    for word in words:
        if attached and is_trailing_punctuation(word.label):
            before = attached[-1]
            label = before.label + space + word.label
            if _width(label) <= _COLUMNS:
                attached[-1] = Interval(label=label, start=before.start, end=before.end)
                continue
        attached.append(word)
    return attached


def _groups(
    words: Sequence[Interval], space: str, language: str | None
) -> Iterator[Sequence[Interval]]:
    """The words of each cue."""
    pauses = [n for n in range(1, len(words)) if _pause_before(words, n) >= _PAUSE_SECONDS]
    sentences = sentence_starts([word.label for word in words], language)
    cuts = sorted({0, *pauses, *sentences, len(words)})
    waiting = [words[start:end] for start, end in itertools.pairwise(cuts)]
    waiting.reverse()
    while waiting:
        group = waiting.pop()
        if len(group) == 1 or _fits(group, space, language):
            yield group
        else:
            cut = _best_cut(group, space, language)
            waiting += [group[cut:], group[:cut]]


def _fits(group: Sequence[Interval], space: str, language: str | None) -> bool:
    if group[-1].end - group[0].start > _LONGEST_SECONDS or len(group) > 2 * _COLUMNS:
        return False
    return max(map(_width, _lines([word.label for word in group], space, language))) <= _COLUMNS


def _best_cut(group: Sequence[Interval], space: str, language: str | None) -> int:
    """Of the preferred places, one with a long pause that is near the middle."""

    def merit(n: int) -> float:
        return (_pause_before(group, n) + 0.1) * min(n, len(group) - n, len(group) / 3)

    labels = [word.label for word in group]
    return max(_preferred_cuts(labels, range(1, len(group)), space, language), key=merit)


def _lines(words: list[str], space: str, language: str | None) -> list[str]:
    """One line or, if that is too long, two. They break after a comma, or are alike in length."""
    if len(words) == 1 or _width(space.join(words)) <= _COLUMNS:
        return [space.join(words)]
    longer_width = {n: max(widths) for n, widths in _widths_at_cuts(words, space).items()}
    fitting = [n for n, width in longer_width.items() if width <= _COLUMNS]
    cuts = _preferred_cuts(words, fitting or list(longer_width), space, language)
    cut = min(cuts, key=longer_width.__getitem__)
    return [space.join(words[:cut]), space.join(words[cut:])]


def _preferred_cuts(
    words: list[str], cuts: Sequence[int], space: str, language: str | None
) -> Sequence[int]:
    """The cuts after a clause or, if there are none, those that do not follow an abbreviation."""
    widths = _widths_at_cuts(words, space)
    after_clauses = [
        n for n in cuts if ends_clause(words[n - 1]) and min(widths[n]) >= _LEAST_CLAUSE_COLUMNS
    ]
    return after_clauses or [n for n in cuts if not is_abbreviation(words, n - 1, language)] or cuts


def _widths_at_cuts(words: list[str], space: str) -> dict[int, tuple[int, int]]:
    """For a cut before each word but the first, the widths of the text before and after it."""
    ends = list(itertools.accumulate(_width(word + space) for word in words))
    return {
        n: (end - len(space), ends[-1] - end - len(space)) for n, end in enumerate(ends[:-1], 1)
    }


def _pause_before(words: Sequence[Interval], position: int) -> float:
    return words[position].start - words[position - 1].end


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )
