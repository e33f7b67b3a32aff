"""Reads the text for a language model, and refuses files that hold more than sentences."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.formats.delimited import is_table
from tfasr.formats.text import Line, read_lines

_LINES_TO_TELL_THE_FORM = 1000
_LEAST_SHARE_WITH_IDS = 0.8
_FIELD = re.compile(r"[^\s,;|]+")
_LIKE_AN_ID = re.compile(r"(?=.*[\d_/])[\w./\\:()\"#+-]+", re.ASCII)


def read_sentences(path: PathLike) -> Iterator[str]:
    """The lines of a text. The first of them are read and checked at once."""
    lines = read_lines(path)
    first = list(itertools.islice(lines, _LINES_TO_TELL_THE_FORM))
    if fault := _fault(first):
        raise InputError(f"{path} must hold only sentences, one on each line, but {fault}")
    return (line for _, line in itertools.chain(first, lines))


def _fault(lines: list[Line]) -> str | None:
    texts = [text for _, text in lines]
    if "\\data\\" in texts:
        return "it is a language model already. Give it as --lm."
    if texts and all(text.startswith('{"') for text in texts):
        return "it holds JSON. Take the sentences out, as `jq -r .text` does."
    if is_table(lines):
        return "it is a table. Save the column of sentences alone."
    rows = [fields for fields in map(_FIELD.findall, texts) if len(fields) > 1]
    counts = Counter(itertools.chain(*rows))
    for position, place, remedy in (
        (0, "begin", "`cut -d' ' -f2-` does for Kaldi's text"),
        (-1, "end", "`sed 's/([^()]*)$//'` does for a trn file"),
    ):
        edges = (fields[position] for fields in rows)
        ids = [edge for edge in edges if counts[edge] == 1 and _LIKE_AN_ID.fullmatch(edge)]
        if len(ids) >= max(2, _LEAST_SHARE_WITH_IDS * len(texts)):
            return (
                f"its lines {place} with ids, such as `{ids[0]}`, which would become words. "
                f"Remove them, as {remedy}."
            )
    return None
