"""The label counts that a data directory stores."""

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike


def stored_label_counts(data: PathLike, *, stream: str | None, num_labels: int) -> np.ndarray:
    """The exact counts of a stream of alignments in a data directory, over train and dev.

    By default it is the first such stream, and the counts end at its highest label.
    """
    storage.find_data(data)
    statistics = storage.read_document("statistics", storage.join(data, "statistics.json"))
    stored = statistics["label_counts"]
    if (name := stream or next(iter(stored), "")) not in stored:
        raise InputError(f"{data} has no alignments{f' named {name}' if name else ''}.")
    return with_num_labels(np.array(stored[name], np.int64), num_labels, name)


def with_num_labels(counts: np.ndarray, num_labels: int, name: str) -> np.ndarray:
    """Pads the counts of the stream `name` with zeros. With 0 labels, they stay as they are."""
    if 0 < num_labels < len(counts):
        raise InputError(f"num_labels is {num_labels}, but {name} has the label {len(counts) - 1}.")
    return np.pad(counts, (0, max(num_labels - len(counts), 0)))
