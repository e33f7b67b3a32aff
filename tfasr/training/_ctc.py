"""The CTC trainer."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import keras

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.automata import Topology
from tfasr.config import AugmentConfig, CtcConfig, EncoderConfig, RunConfig, TrainConfig
from tfasr.data._dataset import Dataset
from tfasr.models._acoustic import AcousticModel
from tfasr.training._distribution import strategy_for
from tfasr.training._loop import TrainResult
from tfasr.training._objectives import Characters, Ctc, Objective, PhoneAutomata
from tfasr.training._sequence_task import SequenceTask, labelled_rows, phones_of

EncoderChoice: TypeAlias = EncoderConfig | keras.layers.Layer | Callable[[], keras.layers.Layer]


def train_ctc(
    data: PathLike,
    save_dir: PathLike,
    *,
    encoder: EncoderChoice | None = None,
    ctc: CtcConfig | None = None,
    config: TrainConfig | None = None,
    augment: AugmentConfig | None = None,
    run: RunConfig | None = None,
) -> TrainResult:
    """Trains a CTC model, or resumes the run in `save_dir`, which becomes a model directory.

    Args:
        data: What `prepare_corpus` wrote.
        save_dir: Receives the best model, checkpoints and logs.
        encoder: Settings for a built-in encoder, your own Keras layer or model, or a function
            that makes one. It maps `(features, lengths)` to `(frames, lengths)`, or to
            `(frames, lengths, frames for the phone head)`. Only a function can be seeded and
            distributed.
        ctc: The heads.
        config: The schedule and the optimiser.
        augment: Speed perturbation and SpecAugment.
        run: The seed, checkpoints and distribution.
    """
    ctc, run = ctc or CtcConfig(), run or RunConfig()
    strategy = strategy_for(run.distribute)
    dataset = Dataset(data)
    heads = _heads(dataset, ctc)
    if isinstance(encoder, EncoderConfig) and encoder.isolate_phone_layers and len(heads) < 2:
        raise InputError("isolate_phone_layers needs both a text head and a phone head.")
    keras.utils.set_random_seed(run.seed)
    with strategy.scope():
        model = new_model(dataset, encoder, heads)
    objectives: dict[str, tuple[Objective, float]] = {}
    if "text" in heads:
        objectives["text"] = Ctc(Characters(heads["text"])), 1.0
    if "phones" in heads:
        weight = ctc.phone_weight if "text" in heads else 1.0
        objectives["phones"] = Ctc(PhoneAutomata(heads["phones"], dataset.lexicon)), weight
    config, augment = config or TrainConfig(), augment or AugmentConfig()
    settings = {"criterion": "ctc", "phone_weight": ctc.phone_weight}
    task = SequenceTask(model, objectives, dataset, config, augment, run, settings)
    return task.fit(strategy, save_dir)


def new_model(
    dataset: Dataset, encoder: EncoderChoice | None, heads: Mapping[str, Topology | int]
) -> AcousticModel:
    """An untrained model for this data."""
    if callable(encoder) and not isinstance(encoder, keras.layers.Layer):
        encoder = encoder()
    return AcousticModel(
        dataset.frontend,
        EncoderConfig() if encoder is None else encoder,
        heads,
        lexicon=dataset.lexicon,
        uppercase=dataset.description["uppercase"],
    )


def _heads(dataset: Dataset, config: CtcConfig) -> dict[str, Topology]:
    characters = sorted({letter for row in labelled_rows(dataset) for letter in row.text})
    symbols = {"text": tuple(characters), "phones": phones_of(dataset)}
    wanted = config.heads
    if wanted == ("auto",):
        phones = PhoneAutomata(Topology(symbols["phones"]), dataset.lexicon)
        spoken = any(map(phones.words, dataset.train.rows))
        wanted = ("text", "phones") if spoken else ("text",)
    if "phones" in wanted and not symbols["phones"]:
        raise InputError(
            f"{dataset.directory} has no phones. Prepare it with --lexicon, or from manifests "
            'that have "arpabet".'
        )
    if "text" in wanted and not characters:
        raise InputError(f"All transcripts in {dataset.directory} are empty.")
    return {name: Topology(own) for name, own in symbols.items() if name in wanted}
