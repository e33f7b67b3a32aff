"""Runs an export beside its model, before the export counts as written."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr.models import SpeechModel
from tfasr.models.dnn import MaskingDnn

Signature = Callable[..., Mapping[str, Any]]

# The RMS of the differences, as a share of the spread of the model's own outputs.
FLOAT_TOLERANCE, INT8_TOLERANCE = 0.002, 0.2

_SECONDS = (0.3, 2.3)
_PIECES = 7


def check_whole(model: Any, run: Callable[[np.ndarray], Any], tolerance: float) -> None:
    """`run` maps a batch of one input to the main output of the export."""
    for seconds in _SECONDS:
        signal = _signal(model, seconds)
        _compare(np.asarray(run(signal[None]))[0], _wanted(model, signal), tolerance)


def check_stream(model: SpeechModel, stream: Signature, tolerance: float) -> None:
    """`stream` takes `[samples]` as `waveform`, and a `state`."""
    signal, state, parts = _signal(model, _SECONDS[-1]), np.zeros(1, np.float32), []
    for piece in np.array_split(signal, _PIECES):
        outputs = stream(waveform=piece, state=state)
        state = outputs["state"]
        parts.append(np.reshape(outputs["log_probs"], np.shape(outputs["log_probs"])[-2:]))
    _compare(np.concatenate(parts), _wanted(model, signal), tolerance)


def _signal(model: Any, seconds: float) -> np.ndarray:
    """A gliding buzz in syllables, over faint noise; or random frames, if the model takes those."""
    random = np.random.default_rng(0)
    is_acoustic = isinstance(model, SpeechModel)
    if not (model.frontend.takes_audio if is_acoustic else isinstance(model, MaskingDnn)):
        scaling = model.frontend if is_acoustic else model
        shape = round(100 * seconds), len(scaling.mean)
        return random.normal(scaling.mean, scaling.deviation, shape).astype(np.float32)
    rate = model.frontend.rate if is_acoustic else model.sample_rate
    times = np.arange(round(seconds * rate)) / rate
    buzz = np.cumsum(140 + 40 * np.sin(5 * times)) / rate % 1 - 0.5
    noise = random.normal(0, 0.003, len(times))
    return (0.3 * buzz * np.sin(11 * times) ** 2 + noise).astype(np.float32)


def _wanted(model: Any, signal: np.ndarray) -> np.ndarray:
    if isinstance(model, MaskingDnn):
        return model.enhance(tf.constant(signal)).numpy()
    if not isinstance(model, SpeechModel):
        return model.on_frames(tf.constant(signal))[model.heads[0].name].numpy()
    frames = model.frontend(tf.constant(signal))
    logits, lengths = model.on_padded(frames[None], tf.shape(frames)[:1])
    return tf.nn.log_softmax(logits[model.main_head][0, : lengths[0]]).numpy()


def _compare(found: np.ndarray, wanted: np.ndarray, tolerance: float) -> None:
    if len(found) < len(wanted) or found.shape[1:] != wanted.shape[1:]:
        raise InputError(f"The export gives the shape {found.shape}, the model {wanted.shape}.")
    error = np.sqrt(np.mean((found[: len(wanted)] - wanted) ** 2)) / max(wanted.std(), 1e-3)
    if not error <= tolerance:
        raise InputError(
            f"The export's outputs differ from the model's by {error:.1%}, and only "
            f"{tolerance:.1%} is allowed. Nothing was written."
        )
