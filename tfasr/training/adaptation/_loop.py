"""Trains on cached frames. Its checkpoints hold only what learns, and not the large model."""

import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfasr._errors import InputError, Interrupted
from tfasr.config import RecipeConfig
from tfasr.models.weight_names import assign_all
from tfasr.training import checkpoints
from tfasr.training._optimizer import AdamW, Pretrained
from tfasr.training._reporting import Reporter, means, write_history
from tfasr.training._stopping import STOPPED, StopRequest
from tfasr.training.adaptation._examples import Example, planned_batches
from tfasr.training.adaptation._frame_cache import FrameCache
from tfasr.training.adaptation._steps import Steps
from tfasr.training.adaptation._upper_model import UpperModel
from tfasr.training.checkpoints import Checkpoint, Progress
from tfasr.training.dependencies import Dependencies
from tfasr.training.schedules import WarmupDecay

_LOG = logging.getLogger(__name__)
_MOST_SECONDS_BETWEEN_CHECKPOINTS = 180


class Loop:
    """One run in `directory`."""

    def __init__(
        self,
        model: UpperModel,
        cache: FrameCache,
        directory: Path,
        recipe: RecipeConfig,
        dependencies: Dependencies,
    ) -> None:
        config = recipe.train
        assert config.epochs
        self._directory, self._config, self._run = directory, config, recipe.run
        self._dependencies, self._frame_seconds = dependencies, model.frame_seconds
        optimizer = AdamW(
            model.trainable,
            clip_norm=config.clip_norm,
            muon=config.optimizer == "muon",
            accumulate=config.accumulate,
            pretrained=Pretrained(model.pretrained, recipe.fine_tune.pretrained_rate),
        )
        self._steps = Steps(model, optimizer, cache)
        self._schedule = WarmupDecay(config.epochs, config.learning_rate, config.warmup)
        self._variables = {
            **{f"model/{k}": v for k, v in (model.trainable | model.states).items()},
            **{f"optimizer/{k}": v for k, v in optimizer.variables.items()},
        }
        self.progress = Progress()

    def resume(self, checkpoint: Checkpoint) -> None:
        """Continues from a checkpoint of this run."""
        assign_all(self._variables, checkpoint.values, f"The checkpoint in {self._directory}")
        self.progress = checkpoint.progress
        epoch, step = self.progress.epoch, self.progress.step
        _LOG.info("Resuming %s after %d epochs and %d steps.", self._directory, epoch, step)

    def train(
        self, train: Sequence[Example], dev: Sequence[Example], finish: Callable[[], None]
    ) -> None:
        """Trains to the last epoch. `finish` is called before the checkpoint that says so."""
        progress, epochs = self.progress, self._schedule.epochs
        self._steps_in_epoch = len(self._batches(train))
        self._clock = time.monotonic() - progress.seconds
        self._saved_at = time.monotonic()
        events = str(self._directory / "tensorboard")
        with StopRequest() as stop, Reporter(epochs, self._done(), events) as reporter:
            while progress.epoch < epochs:
                for examples in self._batches(train)[progress.step :]:
                    self._step(examples)
                    reporter.stepped(progress, self._done())
                    if _is_due(progress.total_steps, self._run.validate_every):
                        reporter.validated(self._validate(dev))
                    if stop.signal or self._needs_checkpoint():
                        self._save()
                    if stop.signal:
                        raise Interrupted(STOPPED, stop.signal or signal.SIGTERM)
                entry = self._validate(dev)
                entry["checkpoint"] = checkpoints.name_at(progress.total_steps)
                reporter.validated(entry)
                if progress.epoch + 1 == epochs:
                    finish()
                progress.epoch, progress.step, progress.sums = progress.epoch + 1, 0, {}
                self._save()

    def _batches(self, examples: Sequence[Example]) -> list[list[Example]]:
        config, seed = self._config, (self._run.seed, self.progress.epoch)
        if config.batch_seconds:
            most_frames = config.batch_seconds / self._frame_seconds
            return planned_batches(examples, most_frames, math.inf, seed)
        return planned_batches(examples, math.inf, config.batch_size, seed)

    def _done(self) -> float:
        progress = self.progress
        return (progress.epoch + progress.step / self._steps_in_epoch) / self._schedule.epochs

    def _step(self, examples: Sequence[Example]) -> None:
        progress = self.progress
        progress.step += 1
        progress.total_steps += 1
        sums = self._steps.train(examples, self._schedule.rate(self._done(), halvings=0))
        for name, pair in sums.items():
            progress.sums[name] = np.add(progress.sums.get(name, 0.0), pair).tolist()

    def _validate(self, dev: Sequence[Example]) -> dict[str, Any]:
        progress = self.progress
        if progress.step == self._steps_in_epoch and "cost" not in means(progress.sums):
            raise InputError(
                "No step of this epoch could be used: the labels never fit the frames, or no cost "
                "was finite. Check the transcripts, and try a smaller --learning_rate."
            )
        entry = {
            "epoch": progress.epoch + progress.step / self._steps_in_epoch,
            "step": progress.total_steps,
            "learning_rate": self._schedule.rate(self._done(), halvings=0),
            "left_out": round(progress.sums["left_out"][0]),
            "train": {k: v for k, v in means(progress.sums).items() if k == "cost"},
            "dev": self._steps.error_rates(self._batches(dev)) if dev else {},
            "seconds": time.monotonic() - self._clock,
        }
        if entry["left_out"]:
            _LOG.warning(
                "%d utterances of this epoch were left out: their labels do not fit their frames, "
                "or their step was not finite.",
                entry["left_out"],
            )
        progress.history.append(entry)
        return entry

    def _needs_checkpoint(self) -> bool:
        is_old = time.monotonic() - self._saved_at > _MOST_SECONDS_BETWEEN_CHECKPOINTS
        return is_old or _is_due(self.progress.total_steps, self._run.checkpoint_every)

    def _save(self) -> None:
        self.progress.seconds = time.monotonic() - self._clock
        values = {name: variable.numpy() for name, variable in self._variables.items()}
        checkpoint = Checkpoint(self._dependencies, self.progress, values, {})
        folder = str(self._directory / "checkpoints")
        checkpoints.write(folder, checkpoint, self._run.keep_checkpoints)
        write_history(str(self._directory), self.progress.history)
        self._saved_at = time.monotonic()


def _is_due(step: int, every: int) -> bool:
    return every > 0 and step % every == 0
