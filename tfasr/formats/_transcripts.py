"""Transcripts by utterance id, in Kaldi's form or sclite's."""

import re

from tfasr.config._base import PathLike
from tfasr.formats._text import keyed, read_lines

_TRN = re.compile(r"(|.*[\s>])\(([^()\s]+)(?: -?\d+)?\)")  # PocketSphinx adds a score to the id.


def read_transcripts(path: PathLike) -> dict[str, str]:
    """Reads lines of `id words` or, if all lines are so, of `words (id)`."""
    lines = list(read_lines(path))
    matches = [match for _, line in lines if (match := _TRN.fullmatch(line))]
    if len(matches) == len(lines):
        lines = [
            (where, f"{match[2]} {re.sub('</?s>', ' ', match[1])}")
            for (where, _), match in zip(lines, matches, strict=True)
        ]
    return keyed(lines)
