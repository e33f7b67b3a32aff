"""The sequence trainer."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.config import AugmentConfig, FineTuneConfig, RunConfig, SequenceConfig, TrainConfig
from tfasr.data.dataset import Dataset
from tfasr.data.targets import TargetSource
from tfasr.model_store.credit import keep_credit
from tfasr.models import Head, SpeechModel
from tfasr.models.building import EncoderChoice, new_speech_model, phone_units, phones_of
from tfasr.models.directory import load_speech_model
from tfasr.models.encoder import PretrainedEncoder
from tfasr.models.heads.criteria import Criterion, FullSum, lattice_free_mmi
from tfasr.models.heads.targets import AutomataSource
from tfasr.models.model import precision
from tfasr.models.weight_names import named_weights
from tfasr.sprint.bridge import AutomataFunction, LossFunction
from tfasr.sprint.pool import pool_for
from tfasr.training._distribution import strategy_for
from tfasr.training._external import ExternalAutomata, ExternalLoss
from tfasr.training._fine_tuning import FineTuning
from tfasr.training._loop import TrainResult
from tfasr.training._sequence_task import fit_speech_model
from tfasr.training.dependencies import INITIAL_MODEL, weights_digest
from tfasr.units import ExternalClasses, Units

_LOG = logging.getLogger(__name__)


def train_sequence(
    data: PathLike,
    save_dir: PathLike,
    *,
    sequence: SequenceConfig | None = None,
    init_model: PathLike | None = None,
    automata: AutomataFunction | Mapping[str, Any] | None = None,
    loss: LossFunction | Mapping[str, Any] | None = None,
    encoder: EncoderChoice | None = None,
    config: TrainConfig | None = None,
    augment: AugmentConfig | None = None,
    run: RunConfig | None = None,
) -> TrainResult:
    """Trains under a sequence criterion, or resumes the run in `save_dir`.

    Args:
        data: What `prepare_corpus` wrote.
        save_dir: Receives the best model, checkpoints and logs.
        sequence: The criterion.
        init_model: A model directory to start from. If it has no head of the kind that is needed,
            its encoder gets a new one. A text head beside a phone head goes on learning by CTC.
        automata: A function as for `tfasr.sprint.external_automata`, or `sprint_opts` for RASR.
            By default, automata are built from the lexicon.
        loss: For the external criterion: a function as for `tfasr.sprint.external_loss`, or
            `sprint_opts` for RASR. Speed perturbation and padding, which move frames, are off.
        encoder: As for `train_ctc`. Not used with `init_model`.
        config: The schedule and the optimiser.
        augment: Speed perturbation and SpecAugment.
        run: The seed, checkpoints and distribution.
    """
    sequence, run, augment = (
        sequence or SequenceConfig(),
        run or RunConfig(),
        augment or AugmentConfig(),
    )
    _check_sources(sequence, automata is not None, loss is not None)
    strategy = strategy_for(run.distribute)
    dataset = Dataset(data)
    keras.utils.set_random_seed(run.seed)
    external = automata is not None or (loss is not None and sequence.num_classes > 0)
    with strategy.scope(), precision(run.precision):
        initial = load_speech_model(init_model, run.precision) if init_model else None
        start = weights_digest(initial.weights) if initial else "none"
        model, head = _model(dataset, sequence, initial, encoder, external, loss is not None)
    if isinstance(automata, Mapping):
        automata = pool_for(automata, "automata").automata
    if isinstance(loss, Mapping):
        loss = functools.partial(pool_for(loss, "losses").losses, stride=model.stride)
    if loss is not None:
        augment = dataclasses.replace(augment, speed_range=0, silence_share=0)
    if loss is not None or automata is not None:  # Their targets go by the utterance's tag.
        augment = dataclasses.replace(augment, no_speech_share=0)
    head.criterion, head.weight = _criterion(head.units, dataset, sequence, automata, loss), 1.0
    settings = {**dataclasses.asdict(sequence), INITIAL_MODEL: start}
    config, fine_tuning = config or TrainConfig(), None
    if isinstance(model.encoder, PretrainedEncoder):
        # The full learning rate would wipe out its pretraining.
        names = frozenset(name for name in named_weights(model) if name.startswith("encoder/"))
        fine_tuning = FineTuning(FineTuneConfig(), 0, names)
    result = fit_speech_model(
        model, dataset, save_dir, strategy, config, augment, run, settings, fine_tuning
    )
    if init_model:
        keep_credit(init_model, save_dir)
    return result


def _check_sources(sequence: SequenceConfig, has_automata: bool, has_loss: bool) -> None:
    if has_loss != (sequence.criterion == "external"):
        raise InputError("--criterion=external and an external loss (--loss_exec) need each other.")
    if has_automata and sequence.criterion == "mmi":
        raise InputError("Lattice-free MMI builds its graphs from the lexicon, not from RASR's.")


def _model(
    dataset: Dataset,
    sequence: SequenceConfig,
    initial: SpeechModel | None,
    encoder: EncoderChoice | None,
    external: bool,
    has_loss: bool,
) -> tuple[SpeechModel, Head]:
    """The model, and the head that the criterion trains."""
    heads = [head for head in initial.heads.values() if isinstance(head, Head)] if initial else []
    external = external or (has_loss and any(head.topology is None for head in heads))
    for head in heads:
        is_right_kind = not head.units.writes_words and (head.topology is None) == external
        if initial and is_right_kind and sequence.num_classes in (0, head.num_classes):
            _check_symbols(initial, dataset)
            return initial, head
    if not external and phones_of(dataset):
        states = sequence.hmm_states if sequence.topology == "hmm" else 1
        units = phone_units(dataset, sequence.topology, states, word_ends=sequence.word_ends)
        name, head = "phones", Head(units)
    elif external and sequence.num_classes:
        name, head = "external", Head(ExternalClasses(sequence.num_classes))
    else:
        raise InputError(
            "The model's classes are not known. Prepare the data with --lexicon or, for external "
            "automata and losses, give --num_classes."
        )
    if initial:
        _LOG.info("The initial encoder gets a new %s head.", name)
        model = SpeechModel(
            initial.frontend,
            initial.encoder,
            {name: head},
            lexicon=dataset.lexicon,
            uppercase=dataset.description.uppercase,
        )
    else:
        model = new_speech_model(dataset, encoder, {name: head})
    # A flat start: with equal posteriors, the automata alone decide the first alignments.
    head.projection.kernel.assign(np.zeros(head.projection.kernel.shape))
    return model, head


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


def _criterion(
    units: Units,
    dataset: Dataset,
    sequence: SequenceConfig,
    automata: AutomataFunction | None,
    loss: LossFunction | None,
) -> Criterion:
    units = units.with_lexicon(dataset.lexicon)
    if sequence.criterion == "mmi":
        return lattice_free_mmi(units, dataset.train.rows, sequence)
    if loss and not sequence.ce_smoothing:
        return ExternalLoss(loss, sequence, None)
    source: TargetSource
    if automata:
        source = ExternalAutomata(automata, sequence, units.num_classes)
    elif units.topology:
        source = AutomataSource(units, sequence.silence_probability)
    else:
        raise InputError("Smoothing an external loss needs automata too. Give --automata_exec.")
    full_sum = FullSum(source, units, sequence)
    return ExternalLoss(loss, sequence, full_sum) if loss else full_sum
