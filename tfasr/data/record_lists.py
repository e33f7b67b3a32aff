"""Lists of TFRecord files whose `SequenceExample`s have `inputs`, `labels1`, `labels2` and so on.

The DNN trains on them, and `tfasr_priors` and `tfasr_forward` read the same lists.
"""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.data.description import Stream
from tfasr.data.records import damaged, parse_streams, reason_of
from tfasr.data.remote_records import FRAMING_BYTES, note_record_file
from tfasr.formats.text import find_file, read_lines

_TABLE_HINT = " A Kaldi table is named as ark:FILE or scp:FILE."


def record_files(listing: PathLike) -> list[str]:
    """The files that a list names. A relative path is tried here, and then beside the list."""
    paths = []
    for where, line in read_lines(listing):
        name = line.strip("\"'")
        local = not storage.is_remote(name)
        paths.append(storage.join(find_file(name, Path(), Path(listing).parent) if local else name))
        storage.note_input(paths[-1])
        note_record_file(paths[-1])
        if not storage.exists(paths[-1]):
            raise InputError(f"{where}: there is no record file {name}.")
    if not paths:
        raise InputError(f"{listing} lists no record files.")
    return paths


def records_of(path: str) -> Iterator[tuple[bytes, bool]]:
    """Yields each record of a file, and whether the file is compressed."""
    if not storage.size(path):
        raise InputError(f"The record file {path} is empty.")
    with storage.local_copy(path) as local:
        yield from _local_records(local, path)


def feature_lists(record: bytes, path: str) -> dict[str, Any]:
    """The frames of each feature list, as protocol buffers, by the list's name."""
    try:
        lists = tf.train.SequenceExample.FromString(record).feature_lists.feature_list
    except DecodeError:
        raise InputError(f"{path} does not hold SequenceExamples.") from None
    return {name: stream.feature for name, stream in lists.items()}


def label_streams(names: Iterable[str]) -> list[str]:
    """The names of label streams among these, in the order of their numbers."""
    labels = (name for name in names if re.fullmatch(r"labels\d*", name))
    return sorted(labels, key=lambda name: (len(name), name))


def read_stream(record: bytes, name: str, path: str) -> np.ndarray:
    """One feature list, as `[time, width]` floats or as `[time]` class labels."""
    lists = feature_lists(record, path)
    if name not in lists:
        raise InputError(f"A record in {path} has no feature list {name}.")
    if not lists[name]:
        return np.zeros((0, 0), np.float32)
    width = len(lists[name][0].float_list.value)
    try:
        return parse_streams(record, {name: Stream.stored_as(width)})[name].numpy()
    except tf.errors.InvalidArgumentError:
        raise InputError(f"The frames of {name} in {path} differ in width or type.") from None


def read_inputs(listing: PathLike) -> Iterator[tuple[str, np.ndarray]]:
    """Returns an iterator of each record's id and `[time, dim]` inputs. The list is read at once.

    The id is the file's stem. A file's later records have `@` and their byte offset after it.
    """
    try:
        paths = list(dict.fromkeys(record_files(listing)))
    except InputError as error:
        raise InputError(f"{error}{_TABLE_HINT}") from None
    return _inputs(dict(zip(_ids_of(paths), paths, strict=True)))


def _inputs(paths: dict[str, str]) -> Iterator[tuple[str, np.ndarray]]:
    for key, path in paths.items():
        offset = 0
        for record, _ in records_of(path):
            yield f"{key}@{offset}" if offset else key, read_stream(record, "inputs", path)
            offset += len(record) + FRAMING_BYTES


def _ids_of(paths: Sequence[str]) -> list[str]:
    """Kaldi keys: the stems or, if some of them are equal, the paths below their common folder."""
    names = [PurePath(path).name for path in paths]
    if len(set(map(_as_key, names))) < len(paths):
        whole = [path if storage.is_remote(path) else str(Path(path).absolute()) for path in paths]
        folder = os.path.commonpath([PurePath(path).parent for path in whole])
        names = [str(PurePath(path).relative_to(folder)) for path in whole]
    first_with: dict[str, str] = {}
    for key, path in zip(map(_as_key, names), paths, strict=True):
        if first_with.setdefault(key, path) != path:
            raise InputError(f"{first_with[key]} and {path} would both get the id {key}.")
    return list(first_with)


def _as_key(name: str) -> str:
    stem = str(PurePath(name.removesuffix(".gz")).with_suffix(""))
    return "_".join(stem.split())


def _local_records(local: str, path: str) -> Iterator[tuple[bytes, bool]]:
    reasons = []
    for compression in ("", "GZIP", "ZLIB"):
        started = False
        try:
            options = tf.io.TFRecordOptions(compression)
            for record in tf.compat.v1.io.tf_record_iterator(local, options):
                started = True
                yield record, bool(compression)
        except tf.errors.OpError as error:
            reasons.append(reason_of(error))
            if started:
                raise damaged(path, reasons[-1]) from None
        if started:
            return
    raise damaged(path, next(iter(reasons), "it holds no record"))
