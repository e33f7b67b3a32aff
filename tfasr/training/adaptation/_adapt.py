"""From a data directory and a pretrained model to a new model directory."""

import copy
import logging
from collections.abc import Mapping
from pathlib import Path

import keras
import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import RecipeConfig
from tfasr.data.dataset import Dataset
from tfasr.frontend.frontend import frontend_from
from tfasr.model_store.credit import keep_credit
from tfasr.model_store.files import WEIGHTS, Description, StoredModel
from tfasr.model_store.heads import describe_head
from tfasr.model_store.writing import write_model
from tfasr.training import checkpoints
from tfasr.training._loop import TrainResult
from tfasr.training.adaptation._copies import Copier, Copy
from tfasr.training.adaptation._encoder_cache import EncoderCache
from tfasr.training.adaptation._examples import Example
from tfasr.training.adaptation._frame_cache import FrameCache
from tfasr.training.adaptation._initial_model import (
    HEAD,
    HEAD_NAME,
    NEW_LAYERS,
    ChangedWeights,
    InitialModel,
    encoder_sizes,
    head_units,
)
from tfasr.training.adaptation._loop import Loop
from tfasr.training.adaptation._new_units import new_units, upsampling_for
from tfasr.training.adaptation._settings import dependencies_of, settled
from tfasr.training.adaptation._targets import example_of, texts_in_model_style, training_examples
from tfasr.training.adaptation._upper_model import UpperModel
from tfasr.training.checkpoints import Checkpoint, Progress
from tfasr.training.dependencies import Dependencies

_LOG = logging.getLogger(__name__)

_HISTORY = ("log.txt", "metrics.jsonl")
_MOST_DEV_SECONDS = 300  # They serve only the learning curves.
_UTTERANCES_TO_STANDARDIZE_ON = 200


def adapt(
    dataset: Dataset, directory: Path, init_model: PathLike, config: RecipeConfig
) -> TrainResult:
    """Adapts a model for which `can_adapt` holds, or resumes the run in `directory`.

    The directory becomes a model directory, which is not yet compiled. `frozen/` in it is the
    cache, and may be deleted afterwards.
    """
    stored = StoredModel(init_model)
    dataset.check_serves(frontend_from(stored.description["frontend"]))
    config = settled(config, init_model, dataset)
    assert config.train.epochs
    dependencies = dependencies_of(dataset, Path(stored.path_of(WEIGHTS)).name, config)
    with (
        storage.output_folder(directory, _HISTORY, job="training") as folder,
        dataset.train.in_use(),
    ):
        folder.check(_HISTORY)
        checkpoint = checkpoints.read_newest(str(directory / "checkpoints"))
        progress = checkpoint.progress if checkpoint else Progress()
        is_finished = progress.epoch >= config.train.epochs
        if checkpoint:
            dependencies.check_resume(checkpoint.dependencies, str(directory), finished=is_finished)
        elif (directory / "model.json").exists():
            raise InputError(
                f"{directory} holds a model but no checkpoints, and training would replace it. "
                "Name another directory."
            )
        if not is_finished:
            with stored.weights() as arrays:
                run = _Run(dataset, directory, InitialModel(stored, arrays), config)
                progress = run.train(dependencies, checkpoint)
    return TrainResult(progress.history, progress.seconds)


class _Run:
    def __init__(
        self, dataset: Dataset, directory: Path, initial: InitialModel, config: RecipeConfig
    ) -> None:
        self._dataset, self._directory, self._initial = dataset, directory, initial
        self._config, self._has_new_units = config, config.adaptation.new_units == "yes"
        self._cache = FrameCache(
            directory / "frozen", initial.stored, config.fine_tune.frozen_layers
        )
        self._described, self._arrays = self._untrained_model()

    def train(self, dependencies: Dependencies, checkpoint: Checkpoint | None) -> Progress:
        config = self._config
        train, dev = self._examples()
        keras.utils.set_random_seed(config.run.seed)
        model = UpperModel(
            self._described,
            self._cache.depth,
            self._arrays,
            rank=config.adaptation.lora_rank,
            is_head_new=self._has_new_units,
        )
        if self._has_new_units:
            sample = train[:: len(train) // _UTTERANCES_TO_STANDARDIZE_ON + 1]
            model.standardize_for([self._cache.frames(example.key) for example in sample])
        _LOG.info(
            "Training %s weights above block %d, on %.2f hours, to epoch %d.",
            f"{sum(weight.shape.num_elements() for weight in model.trainable.values()):,}",
            self._cache.depth,
            self._dataset.hours,
            config.train.epochs,
        )
        loop = Loop(model, self._cache, self._directory, config, dependencies)
        if checkpoint:
            loop.resume(checkpoint)
        loop.train(train, dev, lambda: self._write(model))
        return loop.progress

    def _untrained_model(self) -> tuple[Description, Mapping[str, np.ndarray]]:
        """The new model's description, and those of its weights that are pretrained."""
        described = copy.deepcopy(self._initial.stored.description)
        del described["version"]
        sizes, kept = encoder_sizes(described), self._config.fine_tune.keep_layers
        dropped = [f"encoder/blocks/{number}/" for number in range(kept, sizes["num_layers"])]
        sizes["num_layers"] = kept
        if self._has_new_units:
            units = new_units(self._dataset)
            sizes["new_layers"] = self._config.fine_tune.new_layers
            sizes["upsampling"] = upsampling_for(self._dataset, units, self._initial.block_hop)
            described["heads"] = {HEAD_NAME: describe_head(units, {"class": "head"})}
            described["uppercase"] = self._dataset.description.uppercase
            dropped += [f"{HEAD}/", f"{NEW_LAYERS}/"]
        return described, ChangedWeights(self._initial.arrays, {}, tuple(dropped))

    def _examples(self) -> tuple[list[Example], list[Example]]:
        """Returns the training examples with their copies, and the dev examples."""
        dataset, config = self._dataset, self._config
        numbers = range(1 + config.adaptation.varied_copies)
        copies = [Copy(row, number) for number in numbers for row in dataset.train.rows]
        dev_rows = dataset.dev.rows if dataset.dev else []
        dev_seconds = sum(row.length for row in dev_rows) / dataset.frontend.rate
        dev_rows = dev_rows[:: int(dev_seconds / _MOST_DEV_SECONDS) + 1]
        encoder_cache = EncoderCache(
            self._initial, self._cache, self._directory, wants_tokens=not self._has_new_units
        )
        copier = Copier(config.augment, dataset.frontend.rate, config.run.seed)
        results = encoder_cache.recognize(copies + list(map(Copy, dev_rows)), copier)
        train, dev = results[: len(copies)], results[len(copies) :]
        units = head_units(self._described)
        if self._has_new_units:
            texts = [copy.row.text for copy in copies]
        else:
            texts = texts_in_model_style(train, units)
        return training_examples(train, texts, units), [example_of(own, []) for own in dev]

    def _write(self, model: UpperModel) -> None:
        _LOG.info("Writing the model to %s.", self._directory)
        share = 1.0 if self._has_new_units else self._config.adaptation.update_share
        weights = ChangedWeights(self._arrays, model.changed_weights(self._arrays, share))
        write_model(self._directory, self._described, weights, {})
        keep_credit(self._initial.stored.directory, self._directory)
