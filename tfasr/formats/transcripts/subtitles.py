"""SubRip and WebVTT cues: at most two lines of 42 columns and seven seconds, broken at pauses."""

import html
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from tfasr.formats.transcripts._times import Interval
from tfasr.formats.words import is_punctuation

VTT_HEADER = "WEBVTT\n\n"

_COLUMNS, _LONGEST_SECONDS, _PAUSE_SECONDS = 42, 7.0, 0.7
# A cue stays on after its last word, for long enough to be read, unless the next one begins.
_LINGER_SECONDS, _SHORTEST_SECONDS, _COLUMNS_A_SECOND = 0.3, 1.0, 17


class Subtitles:
    """Numbers the cues of one file, whose words may come in several parts."""

    def __init__(self, format: str) -> None:
        self._is_vtt = format == "vtt"
        self._count = 0
        self._latest_start = 0.0
        self._ends: dict[int, float] = {}  # Of each channel's latest cue.

    def cues(self, words: Mapping[int, Sequence[Interval]], space: str) -> str:
        """The cues of the next words of each channel. Those of different channels may overlap."""
        timed = [cue for channel in words for cue in self._timed(channel, words[channel], space)]
        texts = []
        for start, end, lines in sorted(timed):
            self._count += 1
            self._latest_start = start
            times = f"{self._time(start)} --> {self._time(end)}"
            texts.append("\n".join([str(self._count), times, *map(self._escaped, lines), "\n"]))
        return "".join(texts)

    def _timed(
        self, channel: int, words: Sequence[Interval], space: str
    ) -> Iterator[tuple[float, float, list[str]]]:
        groups = list(_groups(words, space))
        for group, after in zip(groups, [*groups[1:], None], strict=False):
            lines = _lines([word.label for word in group], space)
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


def _groups(words: Sequence[Interval], space: str) -> Iterator[Sequence[Interval]]:
    cuts = [n for n in range(1, len(words)) if words[n].start - words[n - 1].end >= _PAUSE_SECONDS]
    waiting = [words[a:b] for a, b in zip([0, *cuts], [*cuts, len(words)], strict=True) if a < b]
    waiting.reverse()
    while waiting:
        group = waiting.pop()
        if len(group) == 1 or _fits(group, space):
            yield group
        else:
            cut = _best_cut(group)
            waiting += [group[cut:], group[:cut]]


def _fits(group: Sequence[Interval], space: str) -> bool:
    if group[-1].end - group[0].start > _LONGEST_SECONDS or len(group) > 2 * _COLUMNS:
        return False
    return max(map(_width, _lines([word.label for word in group], space))) <= _COLUMNS


def _best_cut(group: Sequence[Interval]) -> int:
    """The longest pause, with a liking for punctuation and for the middle."""

    def merit(n: int) -> float:
        pause = group[n].start - group[n - 1].end + 0.3 * is_punctuation(group[n - 1].label[-1])
        return (pause + 0.1) * min(n, len(group) - n, len(group) / 3)

    return max(range(1, len(group)), key=merit)


def _lines(words: list[str], space: str) -> list[str]:
    """One line or, if that is too long, the two that are most alike in length."""
    if len(words) == 1 or _width(space.join(words)) <= _COLUMNS:
        return [space.join(words)]
    pairs = ([space.join(words[:n]), space.join(words[n:])] for n in range(1, len(words)))
    return min(pairs, key=lambda lines: max(map(_width, lines)))


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )
