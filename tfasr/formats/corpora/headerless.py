"""Tables without a header, as for speech synthesis: `id|text`, and perhaps a third column."""

import csv
import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from rapidfuzz import fuzz

from tfasr._errors import InputError
from tfasr.formats.delimited import Columns, Row
from tfasr.formats.text import Line
from tfasr.formats.words import fold, is_unspaced

_LEAST_LIKENESS_PERCENT = 60
_ID_OR_FILE_NAME = re.compile(r"[^\s=]+|.*\.\w{3,4}")
_ADD_A_HEADER = "Add a first line that names the columns, such as `id|text|speaker`."


def read_headerless_rows(path: Path, lines: Sequence[Line], columns: Columns) -> Iterator[Row]:
    """A third column is the text with its numbers spelled out, as in LJSpeech, or the speaker."""
    rows: list[tuple[str, list[str]]] = []
    for where, line in lines:
        cells = _cells(where, line)
        if not rows and not any(cells[1:]) and not _may_be_a_row(cells):
            columns.skipped_lines.append(line.strip()[:40])
            continue
        if len(cells) < 2 or cells[0].endswith('"'):
            raise InputError(f"{where}: write `id|text`, on one line.")
        if any(cells[3:]):
            raise InputError(f"{where} has more than three columns. {_ADD_A_HEADER}")
        if any(cells):
            rows.append((where, [*cells, ""][:3]))
    with_spaces = [cells[0] for _, cells in rows if " " in cells[0]]
    last_are_ids = all(" " not in (cells[2] or cells[1]) for _, cells in rows)
    if last_are_ids and 2 * len(with_spaces) > len(rows):
        raise InputError(f"It is not clear which column of {path} is the id. {_ADD_A_HEADER}")
    names = _column_names(path, [cells[1] for _, cells in rows], [cells[2] for _, cells in rows])
    for where, cells in rows:
        yield Row(where, dict(zip(names, cells, strict=True)), columns)


def _cells(where: str, line: str) -> list[str]:
    """A quote is only a character, as in LJSpeech, unless even the id is quoted."""
    line = line.strip()
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if line.startswith('"') else csv.QUOTE_NONE
    try:
        cells = next(csv.reader([line], delimiter="|", quoting=quoting, strict=True))
    except csv.Error as error:
        raise InputError(f"{where}: {error}. Check its quotes.") from None
    return [cell.strip() for cell in cells]


def _may_be_a_row(cells: list[str]) -> bool:
    """Tells an utterance with an empty transcript from a title, or Excel's `sep=|`."""
    return len(cells) > 1 and _ID_OR_FILE_NAME.fullmatch(cells[0]) is not None


def _column_names(path: Path, second: list[str], third: list[str]) -> tuple[str, str, str]:
    pairs = [pair for pair in zip(second, third, strict=True) if all(pair)]
    alike = [pair for pair in pairs if _are_alike(*pair)]
    if not any(third) or 2 * len(alike) > len(pairs):
        return "file_name", "transcription", "text"  # `text` serves, unless it is empty.
    if _are_texts_and_speakers(second, third):
        return "file_name", "text", "speaker"
    if _are_texts_and_speakers(third, second):
        return "file_name", "speaker", "text"
    raise InputError(f"It is not clear which column of {path} is the text. {_ADD_A_HEADER}")


def _are_alike(written: str, spelled_out: str) -> bool:
    written, spelled_out = fold(written), fold(spelled_out)
    if " " in written and " " in spelled_out and set(written.split()) & set(spelled_out.split()):
        return True
    return fuzz.ratio(written, spelled_out) >= _LEAST_LIKENESS_PERCENT


def _are_texts_and_speakers(texts: list[str], speakers: list[str]) -> bool:
    """Texts are longer and mostly differ. Speakers' names repeat, or are single words."""
    texts = list(filter(None, texts))
    if 2 * len(set(texts)) <= len(texts) or not texts:
        return False
    words = texts if is_unspaced(texts) else [text.split() for text in texts]
    text_words = statistics.mean(map(len, words))
    speaker_words = statistics.mean(len(name.split()) for name in speakers)
    repeat = len(set(speakers)) < len(set(texts))
    return text_words > max(speaker_words, 1) and (repeat or speaker_words <= 1)
