"""Spells the transcripts in the units that are trained."""

import logging
from collections.abc import Sequence

from tfasr._errors import InputError, some_of
from tfasr.training.adaptation._encoder_cache import Recognized
from tfasr.training.adaptation._examples import Example, label_windows
from tfasr.training.adaptation._restyling import restyled
from tfasr.units import Units

_LOG = logging.getLogger(__name__)


def texts_in_model_style(train: Sequence[Recognized], units: Units) -> list[str]:
    """The transcripts, with the capitals and the punctuation that the initial model gave them."""
    hypotheses = ["".join(units.spellings[token] for token in result.tokens) for result in train]
    texts = restyled([result.row.text for result in train], hypotheses)
    _LOG.info('Transcripts are written in the style of the model, such as "%s"', texts[0])
    return texts


def training_examples(
    train: Sequence[Recognized], texts: Sequence[str], units: Units
) -> list[Example]:
    """Leaves out, and lists, the utterances that the units cannot spell."""
    examples, unspelled = [], []
    for result, text in zip(train, texts, strict=True):
        labels = labels_of(units, text)
        if labels is None:
            unspelled.append(result.row.id)
        else:
            examples.append(example_of(result, labels))
    if not examples:
        raise InputError("The model can spell none of the transcripts. Give --new_units=yes.")
    if unspelled:
        _LOG.warning(
            "%d utterances are left out, since the model lacks some of their characters: %s. "
            "Respell them, or give --new_units=yes.",
            len(unspelled),
            some_of(unspelled),
        )
    return examples


def example_of(result: Recognized, labels: list[int]) -> Example:
    """A dev utterance needs no labels."""
    windows = label_windows(labels, result.tokens, result.token_frames, result.num_frames)
    return Example(result.key, result.num_frames, result.row.text, labels, windows)


def labels_of(units: Units, text: str) -> list[int] | None:
    """The classes of a text; nothing if one of its characters has no class that writes it."""
    symbols = units.split(text)
    topology = units.topology
    assert topology
    if units.targets(text) is None or not all(map(units.spelling, symbols)):
        return None
    return [topology.classes(symbol)[0] for symbol in symbols]
