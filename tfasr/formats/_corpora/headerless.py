"""Tables without a header, as for speech synthesis: `id|text`, and perhaps a third column."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from rapidfuzz import fuzz

from tfasr._errors import InputError
from tfasr.formats._delimited import Columns, Row
from tfasr.formats._text import Line
from tfasr.formats._words import fold, is_unspaced

_LEAST_LIKENESS_PERCENT = 60
_ADD_A_HEADER = "Add a first line that names the columns, such as `id|text|speaker`."


def read_headerless_rows(path: Path, lines: Sequence[Line], columns: Columns) -> Iterator[Row]:
    """A third column is the text with its numbers spelled out, as in LJSpeech, or the speaker."""
    rows = []
    for where, line in lines:
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) < 2:
            raise InputError(f"{where}: write `id|text`.")
        if any(cells[3:]):
            raise InputError(f"{where} has more than three columns. {_ADD_A_HEADER}")
        if any(cells):
            rows.append((where, [*cells, ""][:3]))
    names = _column_names(path, [cells[1] for _, cells in rows], [cells[2] for _, cells in rows])
    for where, cells in rows:
        yield Row(where, dict(zip(names, cells, strict=True)), columns)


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
