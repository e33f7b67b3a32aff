"""Transcripts by utterance id, in Kaldi's form or sclite's."""

import re

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.formats._text import keyed, read_lines

_TRN = re.compile(r"(.*)\( *([^()\s]+)(?: -?\d+)? *\)")  # PocketSphinx adds a score to the id.


def read_transcripts(path: PathLike) -> dict[str, str]:
    """Reads lines of `id words`, or of `words (id)`. Lines that begin with `;;` are comments."""
    lines = [(where, line) for where, line in read_lines(path) if not line.startswith(";;")]
    matches = [_TRN.fullmatch(line) for _, line in lines]
    if not _is_trn([line.split()[0] for _, line in lines], [m[2] for m in matches if m]):
        return keyed(lines)
    rewritten = []
    for (where, line), match in zip(lines, matches, strict=True):
        if not match:
            raise InputError(
                f"{where}: other lines end in `(id)`, but `{line[:80]}` does not. Add its id."
            )
        rewritten.append((where, f"{match[2]} {re.sub('</?s>', ' ', match[1])}"))
    return keyed(rewritten)


def _is_trn(first_words: list[str], bracketed_ends: list[str]) -> bool:
    """Ids do not repeat. Where that does not tell the forms apart, most lines decide."""
    could_be_kaldi = len(set(first_words)) == len(first_words)
    could_be_trn = 0 < len(set(bracketed_ends)) == len(bracketed_ends)
    if could_be_trn != could_be_kaldi:
        return could_be_trn
    return 2 * len(bracketed_ends) > len(first_words)
