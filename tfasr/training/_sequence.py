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
from tfasr.automata import Topology
from tfasr.config import AugmentConfig, RunConfig, SequenceConfig, TrainConfig
from tfasr.data._dataset import Dataset
from tfasr.formats._words import Alphabet
from tfasr.models._acoustic import AcousticModel, Head
from tfasr.models._directory import load_acoustic_model
from tfasr.sprint._bridge import AutomataFunction, LossFunction
from tfasr.sprint._pool import pool_for
from tfasr.training._criteria import ExternalAutomata, ExternalLoss, FullSum, WeightedPhoneAutomata
from tfasr.training._ctc import EncoderChoice, new_model
from tfasr.training._dependencies import INITIAL_MODEL, weights_digest
from tfasr.training._distribution import strategy_for
from tfasr.training._loop import TrainResult
from tfasr.training._objectives import Characters, Ctc, Objective, PhoneAutomata, Source
from tfasr.training._sequence_task import SequenceTask, labelled_rows, phones_of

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
            `sprint_opts` for RASR. Speed perturbation is then off, since it would move the frames.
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
    with strategy.scope():
        initial = load_acoustic_model(init_model) if init_model else None
        start = weights_digest(initial.weights) if initial else "none"
        model, name = _model(dataset, sequence, initial, encoder, external, loss is not None)
    if isinstance(automata, Mapping):
        automata = pool_for(automata, "automata").automata
    if isinstance(loss, Mapping):
        loss = functools.partial(pool_for(loss, "losses").losses, stride=model.stride)
    if loss is not None:
        augment = dataclasses.replace(augment, speed_range=0)
    objectives = {name: (_objective(model.heads[name], dataset, sequence, automata, loss), 1.0)}
    if "text" in model.heads and (letters := model.heads["text"].topology):
        objectives["text"] = Ctc(Characters(letters)), 1.0
    settings = {**dataclasses.asdict(sequence), INITIAL_MODEL: start}
    task = SequenceTask(model, objectives, dataset, config or TrainConfig(), augment, run, settings)
    return task.fit(strategy, save_dir)


def _check_sources(sequence: SequenceConfig, has_automata: bool, has_loss: bool) -> None:
    if has_loss != (sequence.criterion == "external"):
        raise InputError("--criterion=external and an external loss (--loss_exec) need each other.")
    if has_automata and sequence.criterion == "mmi":
        raise InputError("Lattice-free MMI builds its graphs from the lexicon, not from RASR's.")


def _model(
    dataset: Dataset,
    sequence: SequenceConfig,
    initial: AcousticModel | None,
    encoder: EncoderChoice | None,
    external: bool,
    has_loss: bool,
) -> tuple[AcousticModel, str]:
    """The model, and the name of the head that the criterion trains."""
    if initial and initial.frontend.config != dataset.frontend.config:
        raise InputError(
            f"The initial model uses {initial.frontend.config}, but {dataset.directory} was "
            f"prepared with {dataset.frontend.config}. Prepare it with the model's settings."
        )
    own = initial.heads if initial else {}
    name = "external" if external or (has_loss and "external" in own) else "phones"
    if initial and name in own and sequence.num_classes in (0, own[name].num_classes):
        _check_symbols(initial, dataset)
        return initial, name
    classes: Topology | int = sequence.num_classes
    if name == "phones" and (phones := phones_of(dataset)):
        states = sequence.hmm_states if sequence.topology == "hmm" else 1
        classes = Topology(phones, sequence.topology, states)
    elif not (external and classes):
        raise InputError(
            "The model's classes are not known. Prepare the data with --lexicon or, for external "
            "automata and losses, give --num_classes."
        )
    if initial:
        _LOG.info("The initial encoder gets a new %s head.", name)
        options = {"lexicon": dataset.lexicon, "uppercase": dataset.description["uppercase"]}
        model = AcousticModel(initial.frontend, initial.encoder, {name: classes}, **options)
    else:
        model = new_model(dataset, encoder, {name: classes})
    # A flat start: with equal posteriors, the automata alone decide the first alignments.
    kernel = model.heads[name].projection.kernel
    kernel.assign(np.zeros(kernel.shape, np.float32))
    return model, name


def _check_symbols(model: AcousticModel, dataset: Dataset) -> None:
    letters = {letter for row in labelled_rows(dataset) for letter in row.text}
    if "text" in model.heads and (topology := model.heads["text"].topology):
        letters = set(Alphabet(topology.symbols).spell("".join(letters)))
    for name, symbols in (("text", letters), ("phones", set(phones_of(dataset)))):
        topology = model.heads[name].topology if name in model.heads else None
        if topology and (unknown := sorted(symbols - set(topology.symbols))):
            raise InputError(
                f"The model's {name} head lacks {some_of(unknown)}, which the data has."
            )


def _objective(
    head: Head,
    dataset: Dataset,
    sequence: SequenceConfig,
    automata: AutomataFunction | None,
    loss: LossFunction | None,
) -> Objective:
    if sequence.criterion == "mmi":
        numerators = WeightedPhoneAutomata(head, dataset.lexicon, dataset.train.rows, sequence)
        return FullSum(numerators, head, sequence, numerators.denominator)
    if loss and not sequence.ce_smoothing:
        return ExternalLoss(loss, sequence, None)
    source: Source
    if automata:
        source = ExternalAutomata(automata, sequence, head.num_classes)
    elif head.topology:
        source = PhoneAutomata(head.topology, dataset.lexicon, sequence.silence_probability)
    else:
        raise InputError("Smoothing an external loss needs automata too. Give --automata_exec.")
    full_sum = FullSum(source, head, sequence)
    return ExternalLoss(loss, sequence, full_sum) if loss else full_sum
