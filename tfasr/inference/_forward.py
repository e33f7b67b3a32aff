"""A network's outputs for each frame, for other programs to decode."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import Failures, InputError
from tfasr._storage import PathLike
from tfasr.config import JobConfig
from tfasr.formats import read_table
from tfasr.formats._audio import Audio
from tfasr.formats._kaldi_tables import as_matrix
from tfasr.formats._priors import read_log_prior
from tfasr.inference._network import Network
from tfasr.models import load_model
from tfasr.models._dnn import Dnn, FrameHead

_FRAMES_AT_ONCE = 4096
Inputs = str | Mapping[str, Audio] | Iterable[tuple[str, np.ndarray]]


def forward(
    model: PathLike,
    inputs: Inputs,
    *,
    head: str | None = None,
    priors: PathLike | None = None,
    prior_scale: float = 1.0,
    allow_pipes: bool = False,
    job: JobConfig | None = None,
) -> Iterator[tuple[str, np.ndarray]]:
    """Returns an iterator of each utterance's id and `[time, width]` outputs.

    If some inputs cannot be used, it raises `InputError` after all the others.

    Args:
        model: A model directory.
        inputs: For a DNN, an rspecifier or `(id, frames)` pairs. For other models, audio by id.
        head: By default the first. A softmax head gives log posteriors.
        priors: A file from `tfasr_priors`, or `model` for those of the training data. The outputs
            are then `log posterior - prior_scale * log prior`.
        prior_scale: The weight of the log prior.
        allow_pipes: Whether to run commands that the entries of an `scp` hold.
        job: This process's share: every `num_jobs`-th utterance.
    """
    network, job = load_model(model), job or JobConfig()
    takes_features = isinstance(network, Dnn) or bool(network.frontend.signal_shape)
    if takes_features == isinstance(inputs, Mapping):
        wanted = "--features" if takes_features else "audio files or --wav_scp"
        raise InputError(f"The model in {model} takes {wanted}.")
    heads = {h.name: h for h in network.heads} if isinstance(network, Dnn) else network.heads
    name = head or (next(iter(heads)) if isinstance(network, Dnn) else network.main_head)
    if name not in heads:
        raise InputError(f"{model} has no head {name}, only {', '.join(heads)}.")
    offset = np.float32(prior_scale) * _log_prior(heads[name], name, priors)
    pairs: Iterable[tuple[str, Any]]
    outputs = (
        _frame_outputs(network, name)
        if isinstance(network, Dnn)
        else _audio_outputs(Network(network), name)
    )
    if isinstance(inputs, Mapping):
        pairs = inputs.items()
    else:
        pairs = read_table(inputs, allow_pipes=allow_pipes) if isinstance(inputs, str) else inputs
    share = itertools.islice(pairs, job.job - 1, None, job.num_jobs)
    return _each(share, lambda key, values: outputs(key, values) - offset)


def _each(
    pairs: Iterable[tuple[str, Any]], outputs: Callable[[str, Any], np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    failures = Failures()
    for key, values in pairs:
        with failures.attempt(key):
            yield key, outputs(key, values)
    failures.check()


def count_posteriors(
    model: PathLike, inputs: Inputs, *, head: str | None = None, allow_pipes: bool = False
) -> np.ndarray:
    """Sums a softmax head's posteriors over all frames, which gives counts without alignments."""
    outputs = forward(model, inputs, head=head, allow_pipes=allow_pipes)
    counts, frames = np.zeros(1), 0
    for _, log_posteriors in outputs:
        counts = counts + np.exp(log_posteriors, dtype=np.float64).sum(axis=0)
        frames += len(log_posteriors)
    if not frames or not np.isclose(counts.sum(), frames, rtol=1e-4):
        raise InputError("Counting posteriors needs a softmax head, and some frames.")
    return counts


def _log_prior(head: Any, name: str, priors: PathLike | None) -> np.ndarray:
    if priors is None:
        return np.zeros(1, np.float32)
    is_dnn = isinstance(head, FrameHead)
    if is_dnn and head.kind != "softmax":
        raise InputError(f"Priors need a softmax head, but {name} is {head.kind}.")
    if priors != "model":
        return read_log_prior(priors, head.width if is_dnn else head.num_classes).astype("f")
    if is_dnn and not head.counts:
        raise InputError(f"{name} was not trained on alignments. Make priors with tfasr_priors.")
    return np.asarray(head.log_prior())


def _audio_outputs(network: Network, name: str) -> Callable[[str, Any], np.ndarray]:
    return lambda _, audio: network.log_probs(audio)[name]


def _frame_outputs(model: Dnn, name: str) -> Callable[[str, Any], np.ndarray]:
    dim, left, right = len(model.mean), model.config.left_context, model.config.right_context
    run = tf.function(
        lambda frames: model.on_frames(frames)[name],
        input_signature=[tf.TensorSpec([None, dim])],
        autograph=False,
    )

    def outputs(key: str, values: np.ndarray) -> np.ndarray:
        frames = as_matrix(key, values) if values.size else np.zeros((0, dim), np.float32)
        if frames.shape[1] != dim:
            raise InputError(
                f"{key} has frames of width {frames.shape[1]}, but the model takes {dim}."
            )
        parts = []
        for start in range(0, max(len(frames), 1), _FRAMES_AT_ONCE):
            lead = min(start, left)
            piece = run(frames[start - lead : start + _FRAMES_AT_ONCE + right])
            parts.append(piece.numpy()[lead : lead + _FRAMES_AT_ONCE])
        return np.concatenate(parts)

    return outputs
