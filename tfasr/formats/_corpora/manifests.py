"""JSON-lines manifests, as Deep Speech and NeMo write them."""

import dataclasses
import itertools
import json
import math
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr.formats._audio import AudioSource
from tfasr.formats._corpora.corpus import Layout, Utterance, first_file
from tfasr.formats._corpora.sets import choose_sets
from tfasr.formats._lexicon import clean_phones
from tfasr.formats._text import as_id, find_file, read_lines

_NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\x7f\ud800-\udfff]")


def _manifests(root: Path) -> list[Path]:
    if root.is_file():
        return [root]
    lines, plain = list(root.glob("*.jsonl")), list(root.glob("*.json"))
    return plain if choose_sets(root, plain, {}) and not choose_sets(root, lines, {}) else lines


def read_manifest(path: Path) -> list[Utterance]:
    """The utterances as written, which may still lack ids."""
    return [_parse(where, line, path) for where, line in read_lines(path)]


def with_ids(parts: list[list[Utterance]]) -> list[list[Utterance]]:
    """Gives the utterances of some sets the ids and speakers that they lack."""
    completed = iter(_completed([utterance for part in parts for utterance in part]))
    return [list(itertools.islice(completed, len(part))) for part in parts]


def _completed(utterances: list[Utterance]) -> list[Utterance]:
    """Where a line has no id, that is the audio's stem, or as much more as makes it unique."""
    phones = clean_phones([utterance.phones or () for utterance in utterances])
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
        utterances[index] = dataclasses.replace(
            utterance, id=key, speaker=utterance.speaker or key, phones=phones[index] or None
        )
    return utterances


def json_object(where: str, line: str) -> dict[str, Any]:
    """One line of a manifest."""
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: not JSON ({error}). Put one object on each line.") from None
    if not isinstance(entry, dict):
        raise InputError(f"{where}: not a JSON object. Put one object on each line.")
    return {key.strip().lower(): value for key, value in entry.items() if value is not None}


def _parse(where: str, line: str, manifest: Path) -> Utterance:
    entry = json_object(where, line)
    audio, text = (
        _string(entry, where, "audio_filepath", "key", "file_name"),
        _string(entry, where, "text", "transcription", "sentence"),
    )
    if not audio or text is None:
        missing = '"text"' if audio else '"key" or "audio_filepath"'
        raise InputError(f"{where}: the field {missing} is missing.")
    start, end, recording = 0.0, math.inf, None
    if "offset" in entry:
        recording = as_id(Path(audio.strip()).stem), "1"
        start = _seconds(entry, where, "offset")
        end = start + _seconds(entry, where, "duration") if "duration" in entry else end
    phones = _string(entry, where, "arpabet")
    return Utterance(
        id=as_id(_string(entry, where, "id") or ""),
        speaker=as_id(_string(entry, where, "speaker", "speaker_id") or ""),
        text=text,
        audio=AudioSource(
            str(find_file(audio.strip(), manifest.parent)), start, end, recording=recording
        ),
        phones=tuple(phones.split()) if phones else None,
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


LAYOUT = Layout(
    _manifests,
    Path.is_file,
    lambda paths, _: with_ids(list(map(read_manifest, paths))),
    lambda root: (first_file(root, "lexicon.txt"), None),
)
