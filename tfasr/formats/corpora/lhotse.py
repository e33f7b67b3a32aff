"""Lhotse's manifests: supervisions with their recordings, or cuts."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfasr._errors import InputError
from tfasr.audio.sources import AudioSource
from tfasr.formats.corpora.corpus import Layout, ReadOptions, Utterance, refuse_command
from tfasr.formats.delimited import Columns, Row, json_object
from tfasr.formats.text import Line, as_id, find_file, read_lines

_Object = dict[str, Any]
_Locate = Callable[[_Object], AudioSource]  # Finds the audio of one source of a recording.
_NAME = re.compile(r"(?:.*[-_.])?(supervisions|cuts)(?:[-_.](.+?))?\.jsonl(?:\.gz)?")


def set_name(path: Path) -> str | None:
    """`train-clean` for `librispeech_supervisions_train-clean.jsonl.gz`; None for another file."""
    if not (match := _NAME.fullmatch(path.name)):
        return None
    return match[2] or path.name[: match.start(1)].strip("-_.") or path.parent.name


def _sets(root: Path) -> list[Path]:
    """Where a set has both supervisions and cuts, its supervisions serve."""
    paths = [root] if root.is_file() else sorted((*root.glob("*.jsonl*"), *root.glob("*/*.jsonl*")))
    one_of_each = {str(path).removesuffix(".gz"): path for path in paths if _is_set(path)}
    supervisions = [path for path in one_of_each.values() if "supervisions" in path.name]
    cuts = [
        path
        for path in one_of_each.values()
        if path not in supervisions and not any(_is_cut_from(path, s) for s in supervisions)
    ]
    return supervisions + cuts


def _is_cut_from(cuts: Path, supervisions: Path) -> bool:
    """Whether the two name the same set of the same corpus. Cuts may leave the corpus unnamed."""
    corpus = supervisions.name.partition("supervisions")[0]
    is_same_corpus = cuts.name.partition("cuts")[0] in (corpus, "")
    return is_same_corpus and set_name(cuts) == set_name(supervisions)


def _read(path: Path, options: ReadOptions) -> list[Utterance]:
    recordings = {}
    if "supervisions" in path.name:
        listed = _objects(path.with_name(path.name.replace("supervisions", "recordings")))
        recordings = {entry.get("id"): entry for _, entry in listed}

    def locate(source: _Object) -> AudioSource:
        if source["type"] == "file":
            location = str(find_file(source["source"], Path(), path.parent))
            return AudioSource(location, allow_pipes=options.allow_pipes)
        if source["type"] != "command":
            raise KeyError(source["type"])
        if not options.allow_pipes:
            refuse_command(path, source["source"])
        return AudioSource(f"{source['source']} |", extended=True, allow_pipes=True)

    utterances = []
    for where, entry in _objects(path):
        with _reporting_odd_entry(where):
            cut = entry
            if recordings:
                recording = recordings[entry["recording_id"]]
                cut = {"start": 0, "supervisions": [entry], "recording": recording}
            utterances += _utterances(where, cut, locate, options)
    return utterances


def utterances_in_shar(
    where: str, cut: _Object, audio: AudioSource, options: ReadOptions
) -> list[Utterance]:
    """The supervisions of a cut whose `audio` holds that cut alone, and not its whole recording."""
    with _reporting_odd_entry(where):
        recording = {**cut["recording"], "id": cut["id"]}
        alone = {**cut, "start": 0, "recording": recording}
        return _utterances(where, alone, lambda _: audio, options)


def objects_in(lines: Iterable[Line]) -> Iterator[tuple[str, _Object]]:
    """Yields the place and the object of each line of a manifest, without its null fields."""
    for where, line in lines:
        entry = json_object(where, line)
        yield where, {name: value for name, value in entry.items() if value is not None}


def _objects(path: Path) -> Iterator[tuple[str, _Object]]:
    return objects_in(read_lines(path))


@contextmanager
def _reporting_odd_entry(where: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, StopIteration) as error:
        raise InputError(
            f"{where}: this is no plain cut, or supervision with a recording "
            f"({error!r}). Use manifests from before any augmentation or mixing."
        ) from None


def _utterances(where: str, cut: _Object, locate: _Locate, options: ReadOptions) -> list[Utterance]:
    recording, supervisions = cut["recording"], cut["supervisions"]
    if not (supervisions or options.needs_text):
        supervisions = [{**cut, "start": 0}]  # A cut has an id, a duration and a channel too.
    utterances = []
    for part in supervisions:
        # A supervision that begins before its cut has a negative start.
        start = _seconds(where, cut, "start") + float(part["start"])
        audio = _source(recording, start, start + _seconds(where, part, "duration"), part, locate)
        key, speaker = as_id(part["id"]), as_id(str(part.get("speaker") or ""))
        text = Row(where, {"text": part.get("text")}, Columns()).string("text") or ""
        utterances.append(Utterance(key, speaker or key, text, audio))
    return utterances


def _seconds(where: str, entry: _Object, name: str) -> float:
    seconds = Row(where, {name: entry.get(name)}, Columns()).seconds(name)
    if seconds is None:
        raise InputError(f'{where}: the field "{name}" is missing.')
    return seconds


def _source(
    recording: _Object, start: float, end: float, supervision: _Object, locate: _Locate
) -> AudioSource:
    if recording.get("transforms"):
        raise ValueError("its recording has transforms")
    if not 0 <= start < end < math.inf:
        raise ValueError(f"it lasts from {start} to {end} s")
    wanted = supervision.get("channel", 0)
    channel = wanted[0] if isinstance(wanted, list) else wanted
    source = next(s for s in recording["sources"] if channel in s["channels"])
    is_mixed = isinstance(wanted, list) and len(wanted) > 1
    return dataclasses.replace(
        locate(source),
        start_seconds=start,
        end_seconds=end,
        channel=None if is_mixed else source["channels"].index(channel),
        recording=(as_id(recording["id"]), str(channel + 1)),
    )


def _is_set(path: Path) -> bool:
    """A plain manifest may have such a name too."""
    if not (path.is_file() and set_name(path)):
        return False
    return bool({"supervisions", "recording_id"} & next(_objects(path), ("", {}))[1].keys())


LAYOUT = Layout(
    candidates=_sets,
    is_set=_is_set,
    read=lambda paths, options: [_read(path, options) for path in paths],
    global_ids=True,
    name=lambda path: set_name(path) or path.stem,
)
