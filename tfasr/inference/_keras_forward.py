"""Runs any Keras model for `forward`. This loads TensorFlow."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.data.record_lists import read_inputs
from tfasr.formats.kaldi.priors import read_log_prior
from tfasr.formats.kaldi.tables import as_matrix, read_table
from tfasr.inference.loading import keras_network
from tfasr.inference.network import Network
from tfasr.models import load_model
from tfasr.models.dnn import Dnn, FrameHead

_FRAMES_AT_ONCE = 4096


def head_function(
    model: PathLike, head: str | None, priors: PathLike | None, *, is_audio: bool
) -> tuple[Callable[[str, Any], np.ndarray], np.ndarray]:
    """The function from an id and its input to a head's outputs, and the log prior to subtract."""
    network = load_model(model)
    takes_features = isinstance(network, Dnn) or bool(network.frontend.signal_shape)
    if takes_features == is_audio:
        wanted = "--features" if takes_features else "audio files or --wav_scp"
        raise InputError(f"The model in {model} takes {wanted}.")
    heads = {h.name: h for h in network.heads} if isinstance(network, Dnn) else network.heads
    name = head or (next(iter(heads)) if isinstance(network, Dnn) else network.main_head)
    if name not in heads:
        raise InputError(f"{model} has no head {name}, only {', '.join(heads)}.")
    if isinstance(network, Dnn):
        return _frame_outputs(network, name), _log_prior(heads[name], name, priors)
    if network.info().heads[name].transducer:
        raise InputError(f"The {name} head is a transducer, which has no outputs for each frame.")
    return _audio_outputs(keras_network(network), name), _log_prior(heads[name], name, priors)


def read_features(source: str, *, allow_pipes: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Each utterance's id and frames, from a list of record files or from an rspecifier."""
    if os.path.isfile(source):  # noqa: PTH113  Path.is_file raises for a very long command.
        return read_inputs(source)
    return read_table(source, allow_pipes=allow_pipes)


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
    return lambda _, audio: network.run(audio)[name]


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
