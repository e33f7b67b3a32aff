"""Runs a causal model on one piece of a waveform after another."""

import tensorflow as tf

from tfasr.models._encoder import Encoder, as_encoded
from tfasr.models._speech_model import SpeechModel


def why_no_streaming(model: SpeechModel) -> str:
    """Empty if the model can stream."""
    if not (isinstance(model.encoder, Encoder) and model.encoder.can_stream):
        return "it looks at future frames. Train a built-in encoder with --causal"
    if model.frontend.signal_shape:
        return "it takes features, not audio"
    if model.frontend.config.normalization not in ("global", "none"):
        return "it needs the mean of the whole recording. Prepare with --normalization=global"
    if model.frontend.config.delta_order:
        return "its deltas look at future frames. Prepare with --delta_order=0"
    return ""


def initial_state(model: SpeechModel) -> list[tf.Tensor]:
    """The samples not yet used, which are none, and then each layer's state."""
    return [tf.zeros([0]), *model.encoder.initial_state()]


def state_spec(model: SpeechModel) -> list[tf.TensorSpec]:
    """The shapes that a state can take."""
    layers = model.encoder.initial_state()
    return [tf.TensorSpec([None]), *(tf.TensorSpec([1, None, part.shape[2]]) for part in layers)]


def advance(
    model: SpeechModel, samples: tf.Tensor, state: list[tf.Tensor]
) -> tuple[dict[str, tf.Tensor], list[tf.Tensor]]:
    """Returns each head's `[time, classes]` log probabilities for new frames, and the state."""
    waveform = tf.concat([state[0], samples], axis=0)
    frames = model.frontend(waveform)
    unused = waveform[tf.shape(frames)[0] * model.frontend.geometry[1] :]
    encoded, layers = model.encoder.stream(frames[None], state[1:])
    log_probs = {k: tf.nn.log_softmax(v[0]) for k, v in model.logits(as_encoded(encoded)).items()}
    return log_probs, [unused, *layers]
