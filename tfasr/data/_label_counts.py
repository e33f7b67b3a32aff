"""Counts the labels of a data directory, or of a list of record files."""

import logging
from pathlib import Path

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.data.record_lists import (
    feature_lists,
    label_streams,
    read_stream,
    record_files,
    records_of,
)
from tfasr.formats.kaldi.priors import MAX_LABELS
from tfasr.formats.kaldi.tables import as_labels
from tfasr.formats.label_counts import stored_label_counts, with_num_labels

_LOG = logging.getLogger(__name__)
_SUM_TOLERANCE = 1e-3  # For distributions that were stored with few digits.


def label_counts(data: PathLike, *, stream: str | None = None, num_labels: int = 0) -> np.ndarray:
    """The `[labels]` counts of one stream of class labels.

    Args:
        data: A data directory, whose train and dev sets are counted, or a list of record files.
            Those may hold each frame's class as an integer, a whole float or a one-hot vector.
            Distributions over the classes are summed.
        stream: By default the first that holds class labels.
        num_labels: By default, the counts end at the highest label.
    """
    if not Path(data).is_file():
        return stored_label_counts(data, stream=stream, num_labels=num_labels)
    paths = record_files(data)
    name = stream or _first_stream_of_classes(paths[0])
    _LOG.info("Counting %s in %d record files.", name, len(paths))
    counts = np.zeros(0)  # float64 holds whole numbers exactly up to 2 ** 53.
    for path in paths:
        for record, _ in records_of(path):
            more = _counts_in(read_stream(record, name, path), f"{name} in {path}")
            counts = np.pad(counts, (0, max(len(more) - len(counts), 0)))
            counts[: len(more)] += more
    if not counts.any():
        raise InputError(f"The records of {data} hold no frames of {name}.")
    is_whole = np.array_equal(counts, np.round(counts))
    return with_num_labels(counts.astype(np.int64) if is_whole else counts, num_labels, name)


def _first_stream_of_classes(path: str) -> str:
    """Integers come first, as in a data directory, since floats may be targets of regression."""
    record, _ = next(records_of(path))
    names = label_streams(feature_lists(record, path))
    streams = {name: read_stream(record, name, path) for name in names}
    for holds_classes in (_are_integers, _are_distributions, _are_whole_floats):
        for name, values in streams.items():
            if values.size and holds_classes(values):
                return name
    raise InputError(
        f"The first record of {path} has no stream of class labels or of distributions over "
        "classes. Targets of regression have no priors."
    )


def _counts_in(values: np.ndarray, where: str) -> np.ndarray:
    if _are_integers(values) or _are_whole_floats(values):
        return np.bincount(as_labels(where, values.ravel(), MAX_LABELS))
    if not _are_distributions(values):
        raise InputError(f"{where} holds neither class labels nor distributions over classes.")
    return values.sum(axis=0, dtype=np.float64)


def _are_integers(values: np.ndarray) -> bool:
    return values.ndim == 1


def _are_whole_floats(values: np.ndarray) -> bool:
    return values.shape[1:] == (1,) and np.array_equal(values, np.round(values))


def _are_distributions(values: np.ndarray) -> bool:
    if values.ndim != 2 or values.shape[1] == 1:
        return False
    return bool((values >= 0).all()) and np.allclose(values.sum(axis=1), 1, atol=_SUM_TOLERANCE)
