"""Sums up finished shards: the description, statistics and summary of a data directory."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr.data.description import Note, Row
from tfasr.data.shards import Shard, add_moments
from tfasr.frontend.normalization import Moments


@dataclass(frozen=True)
class Contents:
    """All that a data directory holds beside its shards.

    Attributes:
        description: For `dataset.json`.
        files: Further text files, by name.
        totals: The summary's line for each set.
        notes: Its line for each utterance that was skipped, or kept with a note.
        skipped: The ids of those that were skipped.
    """

    description: dict[str, Any]
    statistics: dict[str, Any]
    files: dict[str, str]
    totals: list[str]
    notes: list[str]
    skipped: set[str]

    def texts(self) -> dict[str, str]:
        """The files by name. The description, which marks the data as whole, comes last."""
        return {
            **self.files,
            "statistics.json": storage.encode_document("statistics", self.statistics),
            "summary.txt": "".join(line + "\n" for line in self.totals + self.notes),
            "dataset.json": storage.encode_document("dataset", self.description),
        }


def contents_of(
    shards: dict[str, list[Shard]], description: dict[str, Any], files: dict[str, str]
) -> Contents:
    """Reads the shards' indexes. It refuses a set of which most utterances were skipped."""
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
            if description["frontend"]:
                notes[split] += _notes_on_empty_transcripts(rows)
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
    skipped_ids = {n.id for split in notes for n in notes[split] if n.action == "skipped"}
    description = {**description, "files": sorted(files), "splits": splits}
    return Contents(description, statistics, files, lines, listed, skipped_ids)


def _notes_on_empty_transcripts(rows: list[Row]) -> list[Note]:
    empty = [row for row in rows if not (row.text or row.phones)]
    return [Note(row.id, "kept", "its transcript is empty.") for row in empty]


def _indexes(shards: list[Shard]) -> Iterator[dict[str, Any]]:
    return (storage.read_document("shard index", f"{shard.stem}.json") for shard in shards)
