"""Frame-level training data, from a data directory or from lists of record files."""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.data.dataset import Dataset, Split
from tfasr.data.description import Row, Stream
from tfasr.data.record_lists import feature_lists, label_streams, record_files, records_of
from tfasr.data.records import parse_streams
from tfasr.data.remote_records import FRAMING_BYTES
from tfasr.formats.kaldi.priors import MAX_LABELS
from tfasr.formats.kaldi.tables import as_labels, as_matrix
from tfasr.frontend.normalization import Moments

Streams = dict[str, tf.Tensor]


@dataclass(frozen=True)
class FrameSet:
    """`load` turns a record and a seed of two integers into streams, of `frames[row]` frames."""

    split: Split
    frames: np.ndarray
    load: Callable[[tf.Tensor, tf.Tensor], Streams]


@dataclass(frozen=True)
class FrameData:
    """`statistics` has the mean and deviation of each stream that is not class labels."""

    train: FrameSet
    dev: FrameSet | None
    streams: dict[str, Stream]
    statistics: dict[str, dict[str, list[float]]]
    label_counts: dict[str, list[int]] = field(default_factory=dict)


def from_directory(directory: PathLike) -> FrameData:
    """What `prepare_tables` wrote."""
    dataset = Dataset(directory)
    return FrameData(
        stored_frames(dataset, "train"),
        stored_frames(dataset, "dev") if "dev" in dataset.description.splits else None,
        dataset.description.streams,
        dataset.statistics["streams"],
        dataset.statistics["label_counts"],
    )


def stored_frames(dataset: Dataset, split: str) -> FrameSet:
    """One set of a data directory."""
    if not dataset.description.streams:
        raise InputError(
            f"{dataset.directory} holds audio, not frames. Prepare it with --features."
        )
    return _stored(dataset.split(split), dataset.description.streams)


def from_lists(train_list: PathLike, dev_list: PathLike) -> FrameData:
    """Indexes files of `SequenceExample`s that have `inputs` and `labels1`, `labels2` and so on."""
    paths = [record_files(train_list), record_files(dev_list)]
    scanner = _Scanner(paths[0][0])
    train = scanner.scan(paths[0])
    statistics = {
        name: {"mean": moments.mean.tolist(), "deviation": moments.deviation.tolist()}
        for name, moments in scanner.moments.items()
    }
    dev, streams = scanner.scan(paths[1]), scanner.streams
    counts = {name: tally.tolist() for name, tally in scanner.counts.items()}
    return FrameData(_stored(train, streams), _stored(dev, streams), streams, statistics, counts)


def _stored(split: Split, streams: dict[str, Stream]) -> FrameSet:
    return FrameSet(split, split.lengths, lambda record, _: parse_streams(record, streams))


class _Unpacked:
    """Plain copies of compressed records, which cannot be read at an offset where they are."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.path, self._size = f"/dev/fd/{self._file.fileno()}", 0
        self.writer = tf.io.TFRecordWriter(self.path)

    def add(self, record: bytes) -> int:
        """Appends a record, and returns its offset."""
        offset, self._size = self._size, self._size + len(record) + FRAMING_BYTES
        self.writer.write(record)
        return offset


class _Scanner:
    """Takes the streams' widths from the first record, and holds all others to them."""

    def __init__(self, path: str) -> None:
        lists = feature_lists(next(records_of(path))[0], path)
        found = {name: frames for name, frames in lists.items() if frames}
        labels = label_streams(found)
        if "inputs" not in found or not labels:
            raise InputError(
                f"The first record of {path} needs the feature lists inputs and labels1."
            )
        self.widths = {name: len(found[name][0].float_list.value) for name in ("inputs", *labels)}
        self.streams = {name: Stream.stored_as(width) for name, width in self.widths.items()}
        self.moments = {name: Moments() for name, s in self.streams.items() if not s.is_labels}
        self.counts = {
            name: np.zeros(0, np.int64) for name in labels if self.streams[name].is_labels
        }
        self._parse = tf.function(
            lambda record: parse_streams(record, self.streams), autograph=False
        )

    def scan(self, paths: list[str]) -> Split:
        rows, digest, unpacked = [], hashlib.sha256(), _Unpacked()
        for path in paths:
            offset = 0
            for record, is_compressed in records_of(path):
                digest.update(record)
                name = Path(path).stem + (f"@{offset}" if offset else "")
                row = Row(name, name, "", None, offset, self._add(record, path), path)
                if is_compressed:
                    row = row._replace(path=unpacked.path, offset=unpacked.add(record))
                rows.append(row)
                offset += len(record) + FRAMING_BYTES
        unpacked.writer.close()
        return Split(rows, digest.hexdigest(), {}, keeps_alive=unpacked)

    def _add(self, record: bytes, path: str) -> int:
        try:
            streams = {
                name: stream.numpy() for name, stream in self._parse(tf.constant(record)).items()
            }
        except tf.errors.InvalidArgumentError:
            raise InputError(
                f"A record in {path} lacks the first's widths, {self.widths}."
            ) from None
        if (
            len(set((lengths := {name: len(stream) for name, stream in streams.items()}).values()))
            > 1
        ):
            raise InputError(f"The streams of a record in {path} differ in frames: {lengths}.")
        for name in self.moments:
            self.moments[name] += Moments.of(as_matrix(f"{name} in {path}", streams[name]))
        for name, before in self.counts.items():
            labels = as_labels(f"{name} in {path}", streams[name], MAX_LABELS)
            self.counts[name] = np.bincount(labels, minlength=len(before))
            self.counts[name][: len(before)] += before
        return lengths["inputs"]
