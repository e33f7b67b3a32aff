"""SubRip and WebVTT cues, of at most two lines of 42 columns and seven seconds.

A cue ends with its sentence or at a pause. Where a cue or a line is too long, it is split after a
comma if it has one. Once more than one channel has had words, each cue names its channel.
"""

import html
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfasr.formats.transcripts._times import Interval
from tfasr.formats.transcripts.sentences import (
    ends_clause,
    is_abbreviation,
    is_trailing_punctuation,
    sentence_starts,
)
from tfasr.formats.transcripts.turns import channel_label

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


class _Layout(NamedTuple):
    """How words are set in the lines of a cue."""

    space: str
    language: str | None
    indent: int  # The columns that a channel's label takes in the first line.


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
        names_channels = len({*self._ends, *words}) > 1
        timed = []
        for channel in words:
            label = self._label(channel) if names_channels else ""
            layout = _Layout(space, language, indent=0 if self._is_vtt else len(label))
            for start, end, lines in self._timed(channel, words[channel], layout):
                timed.append((start, end, label + "\n".join(map(self._escaped, lines))))
        texts = []
        for start, end, text in sorted(timed):
            self._count += 1
            self._latest_start = start
            texts.append(f"{self._count}\n{self._time(start)} --> {self._time(end)}\n{text}\n\n")
        return "".join(texts)

    def _label(self, channel: int) -> str:
        return f"<v Channel {channel}>" if self._is_vtt else f"{channel_label(channel)} "

    def _timed(
        self, channel: int, words: Sequence[Interval], layout: _Layout
    ) -> Iterator[tuple[float, float, list[str]]]:
        groups = list(_groups(_with_punctuation_attached(words, layout.space), layout))
        for group, after in zip(groups, [*groups[1:], None], strict=False):
            lines = _lines([word.label for word in group], layout)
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


def _groups(words: Sequence[Interval], layout: _Layout) -> Iterator[Sequence[Interval]]:
    """The words of each cue."""
    pauses = [n for n in range(1, len(words)) if _pause_before(words, n) >= _PAUSE_SECONDS]
    sentences = sentence_starts([word.label for word in words], layout.language)
    cuts = sorted({0, *pauses, *sentences, len(words)})
    waiting = [words[start:end] for start, end in itertools.pairwise(cuts)]
    waiting.reverse()
    while waiting:
        group = waiting.pop()
        if len(group) == 1 or _fits(group, layout):
            yield group
        else:
            cut = _best_cut(group, layout)
            waiting += [group[cut:], group[:cut]]


def _fits(group: Sequence[Interval], layout: _Layout) -> bool:
    if group[-1].end - group[0].start > _LONGEST_SECONDS or len(group) > 2 * _COLUMNS:
        return False
    lines = _lines([word.label for word in group], layout)
    return max(layout.indent + _width(lines[0]), _width(lines[-1])) <= _COLUMNS


def _best_cut(group: Sequence[Interval], layout: _Layout) -> int:
    """Of the preferred places, one with a long pause that is near the middle."""

    def merit(n: int) -> float:
        return (_pause_before(group, n) + 0.1) * min(n, len(group) - n, len(group) / 3)

    labels = [word.label for word in group]
    return max(_preferred_cuts(labels, range(1, len(group)), layout), key=merit)


def _lines(words: list[str], layout: _Layout) -> list[str]:
    """One line or, if that is too long, two. They break after a comma, or are alike in length."""
    space = layout.space
    if len(words) == 1 or layout.indent + _width(space.join(words)) <= _COLUMNS:
        return [space.join(words)]
    longer_width = {n: max(widths) for n, widths in _widths_at_cuts(words, layout).items()}
    fitting = [n for n, width in longer_width.items() if width <= _COLUMNS]
    cuts = _preferred_cuts(words, fitting or list(longer_width), layout)
    cut = min(cuts, key=longer_width.__getitem__)
    return [space.join(words[:cut]), space.join(words[cut:])]


def _preferred_cuts(words: list[str], cuts: Sequence[int], layout: _Layout) -> Sequence[int]:
    """The cuts after a clause or, if there are none, those that do not follow an abbreviation."""
    widths = _widths_at_cuts(words, layout)
    after_clauses = [
        n for n in cuts if ends_clause(words[n - 1]) and min(widths[n]) >= _LEAST_CLAUSE_COLUMNS
    ]
    return (
        after_clauses
        or [n for n in cuts if not is_abbreviation(words, n - 1, layout.language)]
        or cuts
    )


def _widths_at_cuts(words: list[str], layout: _Layout) -> dict[int, tuple[int, int]]:
    """For a cut before each word but the first, the widths of the text before and after it."""
    space = layout.space
    widths = (_width(word + space) for word in words)
    ends = [layout.indent + end for end in itertools.accumulate(widths)]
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
