"""The units of a new language, and their frame rate."""

import logging

from tfasr.data.dataset import Dataset
from tfasr.units import Characters, Units

_LOG = logging.getLogger(__name__)

# CTC needs a frame for each label, and learns badly unless many frames are left for blanks.
_MOST_LABELS_PER_FRAME = 0.6
_MOST_UPSAMPLING = 4


def new_units(dataset: Dataset) -> Units:
    """The corpus's characters. On little speech they are learnt better than subwords."""
    is_spaced = not dataset.description.unspaced
    letters = {letter for row in dataset.labelled_rows for letter in row.text}
    units = Characters(sorted(letters if is_spaced else letters - {" "}), is_spaced)
    _LOG.info("The model gets a new CTC head of %d units.", len(units.symbols))
    return units


def upsampling_for(dataset: Dataset, units: Units, hop: int) -> int:
    """Into how many frames each of `hop` samples must be split, so that the labels fit."""
    rows = dataset.train.rows
    num_labels = sum(len(units.split(row.text)) for row in rows)
    most_labels = _MOST_LABELS_PER_FRAME * sum(row.length for row in rows) / hop
    upsampling = 1
    while upsampling < _MOST_UPSAMPLING and num_labels > upsampling * most_labels:
        upsampling *= 2
    return upsampling
