"""The model of the sequence trainer, and the head that its criterion trains."""

import logging

import numpy as np

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.config import CtcConfig, SequenceConfig
from tfasr.data.dataset import Dataset
from tfasr.models import Head, SpeechModel
from tfasr.models.building import (
    EncoderChoice,
    chosen_heads,
    new_speech_model,
    phone_units,
    phones_of,
)
from tfasr.training import checkpoints
from tfasr.units import ExternalClasses, Units

_LOG = logging.getLogger(__name__)
_NEW_HEADS = ("text", "phones", "external")
_SETTINGS_OF_NEW_HEADS = ("topology", "hmm_states", "word_ends")


def head_to_train(
    initial: SpeechModel | None, sequence: SequenceConfig, save_dir: PathLike, *, is_external: bool
) -> str:
    """The head's name. `is_external` says whether the automata or the loss come from outside."""
    if sequence.head != "auto":
        return sequence.head
    heads = dict(initial.heads) if initial else {}
    phone_heads = [name for name, head in heads.items() if _is_of_phones(head.units)]
    phones = next(iter(phone_heads), "phones")
    if not is_external:
        return phones
    # A checkpoint that names no head is from a release which trained only these two kinds.
    identity = checkpoints.identity_of_run(save_dir)
    if identity and "head" not in identity:
        return "external" if "heads.external.units" in identity else phones
    if initial and heads:
        for name in (initial.main_head, *heads):
            is_of_frames = isinstance(heads[name], Head)
            if not sequence.num_classes or (
                is_of_frames and heads[name].num_classes == sequence.num_classes
            ):
                return name
    return "external" if sequence.num_classes else "phones"


def model_with_head(
    name: str,
    dataset: Dataset,
    sequence: SequenceConfig,
    initial: SpeechModel | None,
    encoder: EncoderChoice | None,
) -> SpeechModel:
    """The initial model if it has that head, and otherwise a model with only a new one."""
    if initial and name in initial.heads and not _asks_for_other_classes(initial, name, sequence):
        _check_head(initial, name, sequence)
        _check_symbols(initial, dataset)
        _LOG.info("The criterion trains the initial model's %s head.", name)
        for setting in _SETTINGS_OF_NEW_HEADS:
            if getattr(sequence, setting) != getattr(SequenceConfig(), setting):
                _LOG.warning("--%s has no effect, since the head is not a new one.", setting)
        return initial
    if name not in _NEW_HEADS:
        present = f" The initial model has {some_of(initial.heads) or 'none'}." if initial else ""
        raise InputError(
            f"There is no head {name}, and a new one must be text, phones or external.{present}"
        )
    head = Head(_new_units(name, dataset, sequence))
    if initial:
        old = some_of(initial.heads) or "none"
        _LOG.info("The encoder gets a new %s head, in place of the heads it had: %s.", name, old)
        model = SpeechModel(
            initial.frontend,
            initial.encoder,
            {name: head},
            lexicon=dataset.lexicon,
            uppercase=dataset.description.uppercase,
        )
    else:
        model = new_speech_model(dataset, encoder, {name: head})
    _check_head(model, name, sequence)
    # A flat start: with equal posteriors, the automata alone decide the first alignments.
    head.projection.kernel.assign(np.zeros(head.projection.kernel.shape))
    return model


def _is_of_phones(units: Units) -> bool:
    return not units.writes_words and units.topology is not None


def _asks_for_other_classes(initial: SpeechModel, name: str, sequence: SequenceConfig) -> bool:
    """Another set of external classes needs a new head of the same name."""
    return name == "external" and sequence.num_classes not in (0, initial.heads[name].num_classes)


def _new_units(name: str, dataset: Dataset, sequence: SequenceConfig) -> Units:
    if name == "text":
        return chosen_heads(dataset, None, CtcConfig(heads=("text",)), None)["text"].units
    if name == "external" and sequence.num_classes:
        return ExternalClasses(sequence.num_classes)
    if name == "phones" and phones_of(dataset):
        states = sequence.hmm_states if sequence.topology == "hmm" else 1
        return phone_units(dataset, sequence.topology, states, word_ends=sequence.word_ends)
    raise InputError(
        "The model's classes are not known. Prepare the data with --lexicon, give --head=text for "
        "letters or, for external automata and losses, give --num_classes."
    )


def _check_head(model: SpeechModel, name: str, sequence: SequenceConfig) -> None:
    head = model.heads[name]
    if not isinstance(head, Head):
        others = some_of([other for other in model.heads if isinstance(model.heads[other], Head)])
        raise InputError(
            f"The {name} head is a transducer, which has no posteriors for each frame. Name "
            f"another with --head: {others or 'phones or external, for a new one'}."
        )
    if sequence.num_classes not in (0, head.num_classes):
        raise InputError(
            f"--num_classes is {sequence.num_classes}, but the {name} head has "
            f"{head.num_classes}. Leave it out, or give --head=external for a new head."
        )


def _check_symbols(model: SpeechModel, dataset: Dataset) -> None:
    for name, head in model.heads.items():
        if head.units.writes_words:
            used = {s for row in dataset.labelled_rows for s in head.units.split(row.text)}
        else:
            used = set(phones_of(dataset)) if head.topology else set()
        if unknown := sorted(used - set(head.units.symbols)):
            raise InputError(
                f"The model's {name} head lacks {some_of(unknown)}, which the data has."
            )
