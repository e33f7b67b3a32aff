"""Runs a Keras model, for a directory that has no compiled network. This loads TensorFlow."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._storage import PathLike
from tfasr.decoding.transducer import Transducer
from tfasr.inference.engine import Cleaning, Outputs
from tfasr.model_store.info import Inputs
from tfasr.models import SpeechModel, load_model, streaming


class KerasEngine:
    """An `Engine` that computes in float32, on a GPU if there is one."""

    def __init__(self, model: SpeechModel) -> None:
        self._model = model
        vector = tf.TensorSpec([None])
        signal = tf.TensorSpec([None, *model.frontend.signal_shape])
        self._encode = tf.function(self._traced, input_signature=[signal, vector], autograph=False)
        self._features = tf.function(model.frontend.features, input_signature=[signal])
        if not model.why_no_streaming():
            self._advance = tf.function(
                lambda samples, state: streaming.advance(model, samples, state),
                input_signature=[vector, streaming.state_spec(model)],
                autograph=False,
            )

    def encode(self, signal: np.ndarray, mean: np.ndarray) -> Outputs:
        return {name: frames.numpy() for name, frames in self._encode(signal, mean).items()}

    def features(self, signal: np.ndarray) -> np.ndarray:
        return np.asarray(self._features(signal))

    def advance(self, samples: np.ndarray, state: Any) -> tuple[Outputs, Any]:
        state = streaming.initial_state(self._model) if state is None else state
        outputs, state = self._advance(samples, state)
        return {name: frames.numpy() for name, frames in outputs.items()}, state

    def transducer(self, head: str) -> Transducer:
        transducer: Transducer = self._model.heads[head].transducer()
        return transducer

    def _traced(self, signal: tf.Tensor, mean: tf.Tensor) -> dict[str, tf.Tensor]:
        frontend = self._model.frontend
        raw = frontend.features(signal, native=True)
        frames = frontend.normalize(raw)
        if frontend.config.normalization == "speaker":
            frames = tf.cond(
                tf.size(mean) > 0, lambda: frontend.normalize(raw, mean), lambda: frames
            )
        return self._model.head_outputs(frames)


def keras_enhancer(directory: PathLike) -> tuple[Inputs, Cleaning]:
    """What an enhancer takes, and the function that cleans a piece of audio."""
    model = load_model(directory)
    enhance = tf.function(model.enhance, input_signature=[tf.TensorSpec([None])], autograph=False)
    return model.inputs(), lambda samples: enhance(samples).numpy()
