"""Label counts, in Kaldi's form and in the `label_mean` form, and the priors that they give."""

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike, write_file
from tfasr._storage.streams import open_source
from tfasr.formats.kaldi._objects import encode_object, read_object
from tfasr.formats.kaldi.tables import as_labels, read_table

MAX_LABELS = 10_000_000
_KEY = b"label_mean "
_FLOOR = 1e-10
_DISABLED = float(np.sqrt(np.finfo(np.float32).max))  # The log prior that nnet-forward uses.


def count_labels(alignments: str, num_labels: int, *, allow_pipes: bool = False) -> np.ndarray:
    """The exact int64 `[num_labels]` counts of the labels in a Kaldi table."""
    if not 1 <= num_labels <= MAX_LABELS:
        raise InputError(f"num_labels must be from 1 to {MAX_LABELS}; got {num_labels}.")
    counts = np.zeros(num_labels, np.int64)
    for key, labels in read_table(alignments, allow_pipes=allow_pipes):
        np.add.at(counts, as_labels(key, labels, num_labels), 1)
    if not counts.any():
        raise InputError(f"{alignments} holds no labels.")
    return counts


def write_counts(
    path: PathLike, counts: np.ndarray, *, format: str = "kaldi", label_offset: int = 0
) -> None:
    """Writes counts as `kaldi` or `label_mean`, after `label_offset` labels that count 0."""
    if format not in ("kaldi", "label_mean") or label_offset not in (0, 1):
        raise InputError(
            f"format must be kaldi or label_mean, and label_offset 0 or 1; got {format!r} and "
            f"{label_offset}."
        )
    values = np.pad(np.asarray(counts, np.float64), (label_offset, 0))
    if format == "kaldi":
        write_file(path, f" [ {' '.join(map(repr, (values + 0.5).tolist()))} ]\n")
        return
    single = values.astype(np.float32)
    inexact = np.asarray(counts).dtype.kind != "f" and (single != values).any()
    write_file(path, _KEY + encode_object((values if inexact else single)[:, None], text=False))


def read_log_prior(path: PathLike, num_labels: int) -> np.ndarray:
    """Reads either form as `[num_labels]` log priors. A `label_mean` row for padding is dropped."""
    with open_source(str(path), allow_pipes=False) as stream:
        keyed = stream.peek(len(_KEY)).startswith(_KEY)  # type: ignore[attr-defined]
        stream.read(len(_KEY) if keyed else 0)
        try:
            counts = read_object(stream).astype(np.float64).ravel()
        except InputError as error:
            raise InputError(f"{path} does not hold label counts: {error}.") from None
    if keyed and len(counts) == num_labels + 1:
        counts = counts[1:]
    if len(counts) != num_labels:
        raise InputError(f"{path} has {len(counts)} counts, but the model has {num_labels} labels.")
    if not (np.isfinite(counts).all() and counts.min() >= 0 and counts.any()):
        raise InputError(f"The counts in {path} must be finite, not negative, and not all 0.")
    if keyed:
        return np.log(np.where(counts <= 1, 1, counts / counts.sum()))
    return kaldi_log_prior(counts)


def kaldi_log_prior(counts: np.ndarray) -> np.ndarray:
    """As in `nnet-forward`, a label whose share is under the floor is disabled."""
    shares = counts / counts.sum()
    return np.where(shares < _FLOOR, _DISABLED, np.log(np.maximum(shares, _FLOOR)))
