"""The trainer of the multitask DNN."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import keras
import tensorflow as tf

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import DnnConfig, DnnTrainConfig, RunConfig
from tfasr.data._batches import Batch
from tfasr.data._frame_data import FrameData, from_directory, from_lists
from tfasr.data._frames import FrameBatches
from tfasr.models import load_model
from tfasr.models._dnn import Dnn, FrameHead
from tfasr.training import _checkpoints as checkpoints
from tfasr.training._dependencies import INITIAL_MODEL, weights_digest
from tfasr.training._distribution import strategy_for
from tfasr.training._loop import Loop, TrainResult
from tfasr.training._optimizer import AdamW
from tfasr.training._schedules import Halving, Schedule, WarmupDecay
from tfasr.training._task import Measures, Task

_LOG = logging.getLogger(__name__)
_WARMUP = 0.05
T = TypeVar("T")


def train_dnn(
    data: PathLike | tuple[PathLike, PathLike],
    save_dir: PathLike,
    *,
    network: DnnConfig | None = None,
    config: DnnTrainConfig | None = None,
    init_model: PathLike | None = None,
    run: RunConfig | None = None,
) -> TrainResult:
    """Trains a multitask DNN, or resumes the run in `save_dir`, which becomes a model directory.

    Args:
        data: What `prepare_tables` wrote, or the training and dev lists of record files.
        save_dir: Receives the best model, checkpoints and `log.txt`.
        network: The layers and heads.
        config: The schedule.
        init_model: A model directory or a checkpoint, for the first weights of a new run.
        run: The seed, checkpoints and distribution.
    """
    run = run or RunConfig()
    strategy_for(run.distribute)
    frames = from_lists(*data) if isinstance(data, tuple) else from_directory(data)
    network, config = network or DnnConfig(), config or DnnTrainConfig()
    return fit_dnn(frames, save_dir, network, config, run, init_model=init_model)


def fit_dnn(
    data: FrameData,
    save_dir: PathLike,
    network: DnnConfig,
    config: DnnTrainConfig,
    run: RunConfig,
    *,
    init_model: PathLike | None = None,
    sample_rate: int = 0,
) -> TrainResult:
    """The same for any source of frames."""
    strategy = strategy_for(run.distribute)
    keras.utils.set_random_seed(run.seed)
    with strategy.scope():
        model = new_dnn(data, network, sample_rate)
        weights = [weight.value for weight in model.trainable_weights]
        optimizer = AdamW(weights, weight_decay=config.weight_decay)
    start = _load_start(model, storage.join(init_model), save_dir) if init_model else {}
    if not start and not storage.names(storage.join(save_dir, "checkpoints"))[1:]:
        start = {INITIAL_MODEL: "none"}
    schedule: Schedule = Halving(config.num_iter, config.learning_rate, config.halving_factor)
    if config.schedule == "cosine":
        schedule = WarmupDecay(config.num_iter, config.learning_rate, _WARMUP)
    sizes = f"{model.count_params():,}", f"{data.train.frames.sum():,}"
    _LOG.info("Training %s weights on %s frames, to epoch %d.", *sizes, config.num_iter)
    task = FrameTask(model, data, config, run.seed)
    task.settings |= start
    return Loop(task, optimizer, schedule, run, strategy, save_dir).run()


def new_dnn(data: FrameData, network: DnnConfig, sample_rate: int = 0) -> Dnn:
    """An untrained network for this data. A linear head starts at its targets' mean."""
    if network.input_dim not in (0, data.widths["inputs"]):
        raise InputError(
            f"input_dim is {network.input_dim}, but the frames have width {data.widths['inputs']}."
        )
    names = list(data.widths)[1:]
    kinds = _for_each("output_layer", network.output_layer, names)
    widths = _for_each("output_dim", network.output_dim, names)
    heads = tuple(map(functools.partial(_head, data), names, kinds, widths))
    inputs = data.statistics["inputs"]
    model = Dnn(network, heads, tuple(inputs["mean"]), tuple(inputs["deviation"]), sample_rate)
    for head, projection in zip(heads, model.projections, strict=True):
        if head.kind == "linear":
            projection.bias.assign(data.statistics[head.name]["mean"])
    return model


def _for_each(flag: str, values: Sequence[T], names: list[str]) -> Sequence[T]:
    if len(values) not in (1, len(names)):
        raise InputError(f"{flag} needs one value, or one for each of {', '.join(names)}.")
    return list(values) * (len(names) // len(values))


def _head(data: FrameData, name: str, kind: str, width: int) -> FrameHead:
    if stored := data.widths[name]:
        if width not in (0, stored):
            raise InputError(f"output_dim is {width}, but {name} has width {stored}.")
        if kind == "softmax" and stored == 1:
            raise InputError(f"A softmax needs alignments or distributions; {name} has width 1.")
        return FrameHead(name, "linear" if kind == "auto" else kind, stored)
    counts = data.label_counts[name]
    if kind not in ("auto", "softmax"):
        raise InputError(f"{name} holds class labels, so its output_layer must be softmax.")
    if 0 < width < len(counts):
        raise InputError(f"output_dim is {width}, but {name} has the label {len(counts) - 1}.")
    return FrameHead(name, "softmax", width or len(counts), (*counts, *[0] * (width - len(counts))))


def _load_start(model: Dnn, source: str, save_dir: PathLike) -> dict[str, str]:
    """Loads the first weights, and returns what a resume must agree with.

    A shell loop names the run's own last checkpoint, which is no other start.
    """
    is_resumed = bool(storage.names(storage.join(save_dir, "checkpoints"))[1:])
    is_inside = Path(source).resolve().is_relative_to(Path(save_dir).resolve())
    if is_resumed and (is_inside or not storage.exists(source)):
        return {}
    _load_weights(model, source)
    return {INITIAL_MODEL: weights_digest(model.weights)}


def _load_weights(model: Dnn, source: str) -> None:
    if source.endswith(".npz"):
        checkpoints.assign(model.variables, checkpoints.read(source).values[: len(model.variables)])
    else:
        checkpoints.assign(model.weights, load_model(source).get_weights())


class FrameTask(Task):
    """The cost is per frame: half the squared error or the cross-entropy, summed over heads."""

    model: Dnn

    def __init__(self, model: Dnn, data: FrameData, config: DnnTrainConfig, seed: int) -> None:
        self.model, network = model, model.config
        self._weights = _for_each(
            "head_weights", network.head_weights, [h.name for h in model.heads]
        )
        batches = functools.partial(
            FrameBatches,
            left=network.left_context,
            right=network.right_context,
            chunk_frames=config.shuffle_frames,
            batch_size=config.batch_size,
        )
        self.train = batches(data.train, seed=seed)
        self.dev = batches(data.dev, seed=None) if data.dev else None
        self.schedule = dataclasses.asdict(config)
        kept = ("batch_size", "shuffle_frames", "schedule")
        self.settings = {"seed": seed, **{name: getattr(config, name) for name in kept}}

    def measure(self, batch: Batch, *, training: bool) -> Measures:
        outputs = self.model(batch["inputs"], training=training)
        count = tf.cast(tf.shape(batch["inputs"])[0], tf.float32)
        losses, sums = [], {}
        for head in self.model.heads:
            found, wanted = outputs[head.name], batch[head.name]
            if head.kind == "softmax":
                loss, right = _cross_entropy(found, wanted)
                sums[f"{head.name}_accuracy"] = 100 * right, count
            elif "weights" in batch:
                errors = tf.sigmoid(found) - wanted
                loss = tf.reduce_sum(batch["weights"] * errors * errors) / 2
            else:
                loss = tf.nn.l2_loss((tf.sigmoid(found) if head.kind == "mask" else found) - wanted)
            losses.append(loss)
            if len(self.model.heads) > 1:
                sums[f"{head.name}_loss"] = loss, count
        cost = tf.add_n([w * loss for w, loss in zip(self._weights, losses, strict=True)])
        return Measures({"cost": (cost, count), **sums}, tf.zeros([0], tf.int32))


def _cross_entropy(logits: tf.Tensor, wanted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The summed loss against labels or distributions, and the number of frames that are right."""
    if wanted.dtype.is_integer:
        losses, labels = tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, logits), wanted
    else:
        losses, labels = -wanted * tf.nn.log_softmax(logits), tf.argmax(wanted, axis=1)
    right = tf.cast(tf.argmax(logits, axis=1) == labels, tf.float32)
    return tf.reduce_sum(losses), tf.reduce_sum(right)
