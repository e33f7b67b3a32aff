"""Transcripts by utterance id, in Kaldi's form or sclite's, or in a table with a header."""

import re
from collections.abc import Iterator

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.formats.delimited import Columns, is_table, read_rows
from tfasr.formats.text import Line, as_id, keyed, read_unstripped_lines

_TRN = re.compile(r"(.*)\( *([^()\s]+)(?: -?\d+)? *\)")  # PocketSphinx adds a score to the id.


def read_transcripts(path: PathLike) -> dict[str, str]:
    """Reads lines of `id words` or of `words (id)`, or a table with columns of ids and texts.

    Lines that begin with `;;` or `# ` are comments.
    """
    lines = list(read_unstripped_lines(path))
    if is_table(lines):
        return keyed(_table_lines(path, lines))
    lines = [(where, line.strip()) for where, line in lines]
    lines = [(where, line) for where, line in lines if not _is_comment(line)]
    _refuse_other_forms(path, [line for _, line in lines])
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


def _is_comment(line: str) -> bool:
    return line.startswith(";;") or (line.split()[0] == "#" and not _TRN.fullmatch(line))


def _table_lines(path: PathLike, lines: list[Line]) -> Iterator[Line]:
    """Each row as `id words`."""
    columns = Columns()
    for row in read_rows(path, lines, columns):
        key, text = row.string("id"), row.string("text")
        if not key or text is None:
            raise InputError(f"{row.where}: it needs a value in a column named id, and a text.")
        yield row.where, f"{as_id(key)} {text}"
    columns.log_unused(path)


def _refuse_other_forms(path: PathLike, lines: list[str]) -> None:
    """Read as `id words`, these would have their other fields scored as words."""
    if lines and all(line.startswith('{"') for line in lines):
        raise InputError(f"{path} holds JSON. Write lines of `id words`, or of `words (id)`.")
    rows = [re.split(r"\s*\t\s*", line) for line in lines]
    wide = [cells for cells in rows if len(cells) > 2]
    has_sentence_cells = any(" " in cell for cells in wide for cell in cells[1:])
    if 2 * len(wide) > len(rows) and has_sentence_cells:
        raise InputError(
            f"{path} has more than two columns. Add a header that names the columns id and text."
        )


def _is_trn(first_words: list[str], bracketed_ends: list[str]) -> bool:
    """Ids do not repeat. Where that does not tell the forms apart, most lines decide."""
    could_be_kaldi = len(set(first_words)) == len(first_words)
    could_be_trn = 0 < len(set(bracketed_ends)) == len(bracketed_ends)
    if could_be_trn != could_be_kaldi:
        return could_be_trn
    return 2 * len(bracketed_ends) > len(first_words)
