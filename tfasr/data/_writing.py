"""Turns lists of utterances into a data directory. An interrupted run is finished by the next."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import JobConfig, PrepareConfig
from tfasr.data._description import Note, Row
from tfasr.data._shards import Entry, Shard, add_moments
from tfasr.frontend._normalization import Moments

_LOG = logging.getLogger(__name__)
_LEAST_SPEAKERS_TO_HOLD_OUT = 4
_NOTES_SHOWN = 5


def hold_out(entries: Sequence[Entry], fraction: float) -> dict[str, list[Entry]]:
    """Splits off a dev set by speaker or, if there are very few speakers, by utterance."""
    if not fraction or len(entries) < 2:
        return {"train": list(entries)}
    by_speaker = len({entry.speaker for entry in entries}) >= _LEAST_SPEAKERS_TO_HOLD_OUT
    keys = [entry.speaker if by_speaker else entry.id for entry in entries]
    order = sorted(set(keys), key=lambda key: hashlib.sha256(key.encode()).digest())
    held = set(order[: max(1, round(fraction * len(order)))])
    splits: dict[str, list[Entry]] = {"train": [], "dev": []}
    for key, entry in zip(keys, entries, strict=True):
        splits["dev" if key in held else "train"].append(entry)
    return splits


def write_dataset(
    output: PathLike,
    splits: dict[str, list[Entry]],
    description: dict[str, Any],
    config: PrepareConfig,
    job: JobConfig,
    *,
    files: dict[str, str],
) -> None:
    """Writes this job's shards and, if all shards are then there, the rest of the directory.

    Args:
        output: The data directory.
        splits: The utterances of train, and of dev and test if there are any.
        description: Goes into `dataset.json`. `frontend` is None for Kaldi tables.
        config: The size of shards, and limits.
        job: Which shards to write.
        files: Further text files for the directory, by name.
    """
    settings = json.dumps(
        [description, config.max_seconds, config.length_tolerance, config.channel, files]
    )
    per_speaker = (description["frontend"] or {}).get("normalization") == "speaker"
    size = config.utterances_per_shard
    shards = {
        split: [
            Shard(
                storage.join(output, split, f"{number:05}"),
                entries[first : first + size],
                settings,
                may_skip=split != "test",
                per_speaker=per_speaker,
            )
            for number, first in enumerate(range(0, len(entries), size))
        ]
        for split, entries in splits.items()
    }
    everything = [shard for parts in shards.values() for shard in parts]
    _claim(output, files)
    for shard in everything[job.job - 1 :: job.num_jobs]:
        if not shard.is_current():
            storage.remove(storage.join(output, "dataset.json"))
            shard.write()
    if not all(shard.finished_index() for shard in everything):
        _LOG.info("Job %d is done. The job that ends last completes %s.", job.job, output)
        return
    for split in ("", *splits):
        storage.remove_abandoned(storage.join(output, split))
    for name, content in files.items():
        storage.write(storage.join(output, name), content)
    _complete(output, shards, {**description, "files": sorted(files)})


def _claim(output: PathLike, files: Iterable[str]) -> None:
    """A folder is tfasr's once it has a description, or the index of a training shard."""
    train = storage.join(output, "train")
    indexes = (storage.join(train, name) for name in storage.names(train) if name.endswith(".json"))
    if not (
        storage.is_document("dataset", storage.join(output, "dataset.json"))
        or any(storage.is_document("shard index", path) for path in indexes)
    ):
        outputs = ("dataset.json", "statistics.json", "summary.txt", *files)
        storage.claim(output, storage.names(storage.join(output)), outputs)


def _complete(
    output: PathLike, shards: dict[str, list[Shard]], description: dict[str, Any]
) -> None:
    rate = (description["frontend"] or {}).get("sample_rate") or 100
    moments: dict[str, Moments] = {}
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    speaker_means, splits, lines = {}, {}, []
    notes: dict[str, list[Note]] = defaultdict(list)
    for split, parts in shards.items():
        speakers, speaker_moments, digest = set[str](), dict[str, Moments](), hashlib.sha256()
        count = length = 0
        for index in _indexes(parts):
            digest.update(index["digest"].encode())
            rows = [Row._make([*columns, ""]) for columns in index["utterances"]]
            count, length = count + len(rows), length + sum(row.length for row in rows)
            speakers.update(row.speaker for row in rows)
            notes[split] += map(Note._make, index["notes"])
            add_moments(speaker_moments, index["speaker_moments"])
            add_moments(moments, index["moments"] if split == "train" else {})
            for name, own_counts in index["label_counts"].items():
                counts[name].update(dict(own_counts))
        skipped = [note for note in notes[split] if note.action == "skipped"]
        if len(skipped) > count:
            raise InputError(
                f"{len(skipped)} of the {count + len(skipped)} {split} utterances cannot be used. "
                f"The first is {skipped[0].id}: {skipped[0].reason}"
            )
        speaker_means[split] = {name: m.mean.tolist() for name, m in speaker_moments.items()}
        splits[split] = {"shards": len(parts), "digest": digest.hexdigest()}
        lines.append(
            f"{split}: {count} utterances, {len(speakers)} speakers, "
            f"{length / rate / 3600:.2f} hours, {len(skipped)} skipped, "
            f"{len(notes[split]) - len(skipped)} kept with a note"
        )
    streams = {
        name: {"mean": m.mean.tolist(), "deviation": m.deviation.tolist()}
        for name, m in moments.items()
    }
    label_counts = {
        name: [tally[k] for k in range(max(tally) + 1)] for name, tally in counts.items()
    }
    statistics = {"streams": streams, "speaker_means": speaker_means, "label_counts": label_counts}
    listed = [f"{split} {n.id} {n.action}: {n.reason}" for split in notes for n in notes[split]]
    for name, content in (
        ("statistics.json", storage.encode_document("statistics", statistics)),
        ("summary.txt", "".join(line + "\n" for line in lines + listed)),
        ("dataset.json", storage.encode_document("dataset", {**description, "splits": splits})),
    ):
        storage.write(storage.join(output, name), content)
    for line in lines:
        _LOG.info("%s", line)
    for line in listed[:_NOTES_SHOWN]:
        _LOG.warning("%s", line)
    if listed[_NOTES_SHOWN:]:
        _LOG.warning("All %d are listed in %s.", len(listed), storage.join(output, "summary.txt"))


def _indexes(shards: list[Shard]) -> Iterator[dict[str, Any]]:
    return (storage.read_document("shard index", f"{shard.stem}.json") for shard in shards)
