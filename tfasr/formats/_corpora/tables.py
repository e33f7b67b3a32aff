"""Corpora that are listed in a table: Common Voice, LJSpeech and Hugging Face audio folders."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from tfasr._errors import InputError
from tfasr.formats._audio import AudioSource
from tfasr.formats._corpora.corpus import Layout, Utterance, first_file
from tfasr.formats._corpora.manifests import read_manifest, with_ids
from tfasr.formats._text import as_id, find_file, read_lines

_AUDIO_COLUMNS = ("file_name", "path", "audio_file_name", "audio_filepath")
_TEXT_COLUMNS = ("transcription", "sentence", "text", "transcript", "normalized_text")
_SPEAKER_COLUMNS = ("client_id", "speaker_id", "speaker")
_QUOTED_TWICE = re.compile(r'"((?:[^"]|"")*""(?:[^"]|"")*)"')


def _common_voice_sets(root: Path) -> list[Path]:
    """The sets that have clips. A release without them has only `validated.tsv`."""
    if not (root / "clips").is_dir():  # As unpacked: release/language/clips.
        inner = [*root.glob("*/clips"), *root.glob("*/*/clips")]
        return _common_voice_sets(inner[0].parent) if len(inner) == 1 else []
    tables = [
        path for path in root.glob("*.tsv") if path.stem in ("train", "dev", "test", "validated")
    ]
    return [path for path in tables if next(_rows(path), None)]


def _read_common_voice(table: Path) -> list[Utterance]:
    utterances = list(_utterances(table, table.parent / "clips"))
    if table.stem != "validated":
        return utterances
    others = [table.with_name(f"{name}.tsv") for name in ("dev", "test")]
    held_out = {row["path"] for path in others if path.exists() for _, row in _rows(path)}
    return [u for u in utterances if Path(u.audio.location).name not in held_out]


def _read_folder(folder: Path) -> list[Utterance]:
    table = folder / "metadata.csv"
    first = next(read_lines(table), ("", ""))[1]
    if "|" not in first or any(name in first.lower() for name in _AUDIO_COLUMNS[:2]):
        return list(_utterances(table, folder))
    utterances = []
    for where, line in read_lines(table):  # LJSpeech: id|text|text with its numbers spelled out.
        key, *texts = (field.strip() for field in line.split("|"))
        if not texts:
            raise InputError(f"{where}: write `id|text`.")
        audio = find_file(key if key.endswith(".wav") else f"{key}.wav", folder / "wavs", folder)
        utterances.append(Utterance("", "", texts[-1] or texts[0], AudioSource(str(audio))))
    return utterances


def _utterances(table: Path, audio_folder: Path) -> Iterator[Utterance]:
    for where, row in _rows(table):
        audio, text, speaker = (
            next((row[name] for name in names if name in row), None)
            for names in (_AUDIO_COLUMNS, _TEXT_COLUMNS, _SPEAKER_COLUMNS)
        )
        if not audio or text is None:
            names = " or ".join((_TEXT_COLUMNS if audio else _AUDIO_COLUMNS)[:3])
            raise InputError(f"{where}: it needs a value in a column named {names}.")
        path = find_file(audio if Path(audio).suffix else f"{audio}.mp3", audio_folder)
        yield Utterance("", as_id(speaker or ""), text, AudioSource(str(path)))


def _rows(table: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row by the names in the header. In Common Voice's TSV, a quote is only a character."""
    lines = read_lines(table)
    where, header = next(lines, (str(table), ""))
    if header.startswith("sep="):  # A hint for Excel.
        where, header = next(lines, (str(table), ""))
    delimiter = max("\t,;", key=header.count)

    def texts() -> Iterator[str]:
        nonlocal where
        yield header
        for where, line in lines:  # noqa: B007
            yield f"{line}\n"

    has_quoting = table.suffix != ".tsv" or header.startswith('"')
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE
    reader = csv.reader(
        texts(), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    try:
        names = ["_".join(name.lower().split()) for name in next(reader)]
        for fields in reader:
            if any(fields[len(names) :]):
                raise InputError(
                    f"{where} has more fields than the header. Put its text in quotes."
                )
            if any(fields):
                yield where, dict(zip(names, map(_unquoted, fields), strict=False))
    except csv.Error as error:
        raise InputError(f"{where}: {error}. Check its quotes.") from None


def _unquoted(field: str) -> str:
    """Some releases of Common Voice quote the sentences that hold a quote."""
    match = _QUOTED_TWICE.fullmatch(field := field.strip())
    return match[1].replace('""', '"') if match else field


def _is_folder(path: Path) -> bool:
    return (path / "metadata.csv").exists() or (path / "metadata.jsonl").exists()


def _folders(root: Path) -> list[Path]:
    inner = [path for path in (*root.glob("*"), *root.glob("data/*")) if _is_folder(path)]
    return [root] if _is_folder(root) else inner


def _read_folders(folders: list[Path], _: bool) -> list[list[Utterance]]:
    return with_ids(
        [
            _read_folder(folder)
            if (folder / "metadata.csv").exists()
            else read_manifest(folder / "metadata.jsonl")
            for folder in folders
        ]
    )


COMMON_VOICE = Layout(
    candidates=_common_voice_sets,
    is_set=lambda path: path.suffix == ".tsv",
    read=lambda tables, _: with_ids(list(map(_read_common_voice, tables))),
    resources=lambda root: (first_file(root, "lexicon.txt"), None),
)
FOLDERS = Layout(_folders, _is_folder, _read_folders, COMMON_VOICE.resources)
