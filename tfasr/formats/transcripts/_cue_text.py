"""Reads the words of SubRip and WebVTT subtitles, without their numbers, times and styling."""

import html
import re
from collections.abc import Iterator, Sequence

from tfasr._errors import InputError
from tfasr.formats.text import Line

_TIME = r"\d+(?::\d+){1,2}(?:[.,:]\d+)?"
_TIMING = re.compile(rf"{_TIME}\s*(-+>|[\u2013\u2014]>|\u2192)\s*{_TIME}")
_TIMING_START = re.compile(r"\d[\d:.,\s]*-->|\d+:\d+:\d+[.,]\d{3}\b")
_BLOCK_WITHOUT_SPEECH = re.compile(r"WEBVTT|NOTE(\s|$)|(STYLE|REGION)$")
_WORD_TIME = re.compile(rf"<{_TIME}>")
_NOT_SPOKEN = re.compile(
    r"<rt>.*?</rt>|</?(?:[biucv]|font|lang|ruby)(?:[\s.][^<>]*)?>|\{\\[^{}]*\}|\{/?[biu]\}"
    rf"|{_WORD_TIME.pattern}|[\u2669-\u266c\u2060]",
    re.IGNORECASE,
)
_NEW_SPEAKER = re.compile(r"^(>>+|-(?!\d))")


def are_subtitles(lines: Sequence[Line]) -> bool:
    """Whether any line begins as a cue's timing does."""
    return any(_TIMING_START.match(line) for _, line in lines)


def cue_text(lines: Sequence[Line]) -> str:
    """Returns the text of all cues. `lines` must include the blank ones."""
    is_vtt = next((line.startswith("WEBVTT") for _, line in lines if line), False)
    # Automatic captions with word times roll up: each cue repeats the last line of the one before.
    rolls_up = any(_WORD_TIME.search(line) for _, line in lines)
    texts: list[str] = []
    for line in _cue_lines(lines, is_vtt):
        text = _NEW_SPEAKER.sub("", html.unescape(_NOT_SPOKEN.sub("", line))).strip()
        is_repeat = rolls_up and not _WORD_TIME.search(line) and texts[-1:] == [text]
        if text and not is_repeat:
            texts.append(text)
    return " ".join(texts)


def _cue_lines(lines: Sequence[Line], is_vtt: bool) -> Iterator[str]:
    """Yields the lines that a player would show."""
    texts = ["", *(line for _, line in lines), "", ""]
    is_in_cue = False
    for position, (where, line) in enumerate(lines, 1):
        begins_block = not texts[position - 1]
        next_line = texts[position + 1]
        if begins_block and not next_line and line.isdigit():  # A file with double line breaks.
            next_line = texts[position + 2]
        may_name_cue = line.isdigit() or (is_vtt and begins_block)
        if _TIMING.match(line):
            is_in_cue = True
        elif _TIMING_START.match(line):
            raise InputError(
                f"{where}: `{line[:80]}` is no valid timing. Write `00:00:01,000 --> 00:00:02,500`."
            )
        elif is_vtt and begins_block and _BLOCK_WITHOUT_SPEECH.match(line):
            is_in_cue = False
        elif is_in_cue and not (may_name_cue and _TIMING.match(next_line)):
            yield line
