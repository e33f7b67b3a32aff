"""The units of a new language, and the weights that their CTC head begins with."""

import logging

import numpy as np

from tfasr.data.dataset import Dataset
from tfasr.training.adaptation._initial_model import HEAD
from tfasr.units import Characters, Subwords, Units

_LOG = logging.getLogger(__name__)

# CTC needs a frame for each label, and learns badly unless most frames are left for blanks.
_MOST_LABELS_PER_FRAME = 0.45
_FIRST_EXTRA_SUBWORDS = 16
_MOST_EXTRA_SUBWORDS = 1024
_MOST_TRANSCRIPTS_TO_COUNT = 2000


def new_units(dataset: Dataset, hop: int) -> Units:
    """The fewest units that fit frames of `hop` samples: characters, or else subwords."""
    is_spaced, texts = not dataset.description.unspaced, [row.text for row in dataset.train.rows]
    letters = {letter for row in dataset.labelled_rows for letter in row.text}
    characters = sorted(letters if is_spaced else letters - {" "})
    sample = dataset.train.rows[:: len(texts) // _MOST_TRANSCRIPTS_TO_COUNT + 1]
    most_labels = _MOST_LABELS_PER_FRAME * sum(row.length for row in sample) / hop
    units: Units = Characters(characters, is_spaced)
    extra = _FIRST_EXTRA_SUBWORDS
    while extra <= _MOST_EXTRA_SUBWORDS:
        if sum(len(units.split(row.text)) for row in sample) <= most_labels:
            break
        units = Subwords.train(texts, len(characters) + extra, characters, spaced=is_spaced)
        extra *= 2
    _LOG.info("The model gets a new CTC head of %d units.", len(units.symbols))
    return units


def new_head_weights(units: Units, width: int) -> dict[str, np.ndarray]:
    """By their names in a model. All classes begin as equally likely."""
    count = units.num_classes
    return {
        f"{HEAD}/projection/kernel": np.zeros((width, count), np.float32),
        f"{HEAD}/projection/bias": np.zeros(count, np.float32),
        f"{HEAD}/prior": np.full(count, 1 / count, np.float32),
    }
