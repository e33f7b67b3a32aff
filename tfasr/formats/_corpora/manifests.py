"""JSON-lines manifests, as Deep Speech and NeMo write them."""

import dataclasses
import json
import math
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr.formats._audio import AudioSource
from tfasr.formats._corpora.corpus import Corpus, Utterance, first_file, group_by_split
from tfasr.formats._lexicon import clean_phones
from tfasr.formats._text import as_id, find_file, read_lines

_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\x7f\ud800-\udfff]")


def read(root: Path) -> Corpus | None:
    """Reads a folder of manifests or a single one; returns None if `root` is neither."""
    if root.is_file():
        return Corpus({"train": _read_split([root])})
    files = group_by_split(root.glob("*.jsonl")) or group_by_split(root.glob("*.json"))
    if not files:
        return None
    splits = {name: _read_split(paths) for name, paths in files.items()}
    return Corpus(splits, first_file(root, "lexicon.txt"))


def _read_split(paths: list[Path]) -> list[Utterance]:
    """Where a line has no id, that is the audio's stem, or as much more as makes it unique."""
    utterances = [_parse(where, line, path) for path in paths for where, line in read_lines(path)]
    locations = [Path(utterance.audio.location).absolute() for utterance in utterances]
    stems = Counter(path.stem for path in set(locations))
    uses = Counter(locations)
    base = os.path.commonpath([path.parent for path in uses]) if uses else ""
    for index, (utterance, path) in enumerate(zip(utterances, locations, strict=True)):
        name = path.stem
        if stems[name] > 1:
            name = "-".join(path.relative_to(base).with_suffix("").parts)
        if uses[path] > 1:
            name += f"-{index}"
        key = utterance.id or as_id(name)
        utterances[index] = dataclasses.replace(utterance, id=key, speaker=utterance.speaker or key)
    return utterances


def _parse(where: str, line: str, manifest: Path) -> Utterance:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not JSON ({error}). Put one object on each line.") from None
    if not isinstance(entry, dict):
        raise InputError(f"{where}: not a JSON object. Put one object on each line.")
    entry = {key.strip().lower(): value for key, value in entry.items() if value is not None}
    audio, text = _string(entry, where, "audio_filepath", "key"), _string(entry, where, "text")
    if not audio or text is None:
        missing = '"text"' if audio else '"key" or "audio_filepath"'
        raise InputError(f"{where}: the field {missing} is missing.")
    start, end = 0.0, math.inf
    if "offset" in entry:
        start = _seconds(entry, where, "offset")
        end = start + _seconds(entry, where, "duration") if "duration" in entry else end
    phones = _string(entry, where, "arpabet")
    return Utterance(
        id=as_id(_string(entry, where, "id") or ""),
        speaker=as_id(_string(entry, where, "speaker", "speaker_id") or ""),
        text=text,
        audio=AudioSource(str(find_file(audio.strip(), manifest.parent)), start, end),
        phones=clean_phones(phones.split()) if phones else None,
    )


def _string(entry: dict[str, Any], where: str, *names: str) -> str | None:
    for name in filter(entry.__contains__, names):
        if type(entry[name]) not in (str, int):
            raise InputError(f'{where}: "{name}" must be a string; got {entry[name]!r}.')
        if odd := _NOT_TEXT.search(str(entry[name])):
            raise InputError(f'{where}: "{name}" holds the control code {odd[0]!r}. Remove it.')
        return str(entry[name])
    return None


def _seconds(entry: dict[str, Any], where: str, name: str) -> float:
    try:
        if 0 <= (seconds := float(entry[name])) < math.inf:
            return seconds
    except (TypeError, ValueError):
        pass
    raise InputError(f'{where}: "{name}" must be a number of seconds; got {entry[name]!r}.')
