"""How `tfasr_transcribe` shows the results of live audio."""

import shutil
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tfasr.formats.transcripts.results import Transcript, subtitle_cues
from tfasr.formats.transcripts.subtitles import VTT_HEADER, Subtitles
from tfasr.formats.transcripts.turns import channel_label

_SECONDS_BETWEEN_PARTIALS = 1.0
_ERASE_LINE = "\r\x1b[K"


def print_live(listener: Any, blocks: Iterable[np.ndarray], rate: int, format: str) -> None:
    """Prints each result as it becomes final. Ctrl-C ends the recording first.

    Text stays one line of `stdin words`, unless it goes to a terminal, which also shows partial
    results. Turns name their channel from the first change of channel on.
    """
    subtitles, on_terminal = Subtitles(format), format == "text" and sys.stdout.isatty()
    is_one_line, waited = format == "text" and not on_terminal, 0.0
    latest_channel: int | None = None

    def shown(result: Transcript) -> str:
        nonlocal latest_channel
        if format in ("srt", "vtt"):
            return subtitle_cues(result, subtitles)
        if format != "text":
            return result.formatted(format, "stdin")
        text = result.text
        if result.channels:
            if latest_channel not in (None, result.channels[0]):
                text = f"{channel_label(result.channels[0])} {text}"
            latest_channel = result.channels[0]
        return f"{_ERASE_LINE}{text}\n" if on_terminal else f" {text}"

    if is_one_line or format == "vtt":
        print("stdin" if is_one_line else VTT_HEADER, end="", flush=True)
    try:
        for block in blocks:
            print("".join(map(shown, listener.accept(block))), end="", flush=True)
            waited += len(block) / rate
            if on_terminal and waited >= _SECONDS_BETWEEN_PARTIALS:
                waited, room = 0.0, shutil.get_terminal_size().columns // 2
                print(_ERASE_LINE + listener.partial()[-room:], end="", flush=True)
    finally:
        print("".join(map(shown, listener.finish())), end="\n" if is_one_line else "", flush=True)
