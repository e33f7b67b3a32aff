"""The dev utterances on which a recipe makes its choices, and what they share with training."""

from dataclasses import dataclass

from tfasr.data.dataset import Dataset, Split
from tfasr.data.description import Row

_MOST_SECONDS = 900


@dataclass(frozen=True)
class DevSample:
    """`rows` are all of `split`, or an even sample of a large one."""

    split: Split
    rows: list[Row]


def dev_sample(dataset: Dataset) -> DevSample | None:
    """Nothing if the data has no dev set."""
    if not dataset.dev:
        return None
    rows = dataset.dev.rows
    seconds = sum(row.length for row in rows) / dataset.frontend.rate
    return DevSample(dataset.dev, rows[:: int(seconds / _MOST_SECONDS) + 1])
