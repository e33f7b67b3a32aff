"""An encoder with one or more heads, and all that is needed to use their outputs."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr.automata import Topology
from tfasr.config import EncoderConfig, FrontendConfig
from tfasr.formats._lexicon import Lexicon, decode_lexicon, encode_lexicon
from tfasr.frontend._frontend import Frontend
from tfasr.models._encoder import Encoder
from tfasr.models._layers import Layer, Projection, as_rows, shaped_like

_PROBE_FRAMES = 240
_SPARE_FRAMES = 32


class Head(Layer):
    """An output layer. `topology` is None if only an external program knows the classes."""

    def __init__(self, width: int, classes: Topology | int) -> None:
        super().__init__()
        self.topology = classes if isinstance(classes, Topology) else None
        self.num_classes = classes.num_classes if isinstance(classes, Topology) else classes
        self.projection = Projection(width, self.num_classes)
        uniform = keras.initializers.Constant(1 / self.num_classes)
        self.prior = self.add_weight(
            shape=(self.num_classes,), initializer=uniform, trainable=False, name="prior"
        )

    def call(self, frames: tf.Tensor) -> tf.Tensor:
        return shaped_like(frames, self.projection(as_rows(frames)))

    def log_prior(self) -> tf.Tensor:
        """`[classes]`: the log of the average posterior in training."""
        return tf.math.log(tf.maximum(self.prior, 1e-10))


class AcousticModel(keras.Model):
    """Maps `(features, lengths)` to `(logits, lengths)`, with `[batch, time, classes]` by head.

    Get one from a trainer's directory with `load_model`.
    """

    def __init__(
        self,
        frontend: Frontend,
        encoder: EncoderConfig | keras.layers.Layer,
        heads: Mapping[str, Topology | int],
        *,
        lexicon: Lexicon | None = None,
        uppercase: bool = False,
    ) -> None:
        super().__init__()
        self.frontend, self.uppercase = frontend, uppercase
        self._lexicon = lambda: lexicon  # Keras would copy and watch a dictionary.
        self.encoder: Any = (
            Encoder(encoder, frontend.dim) if isinstance(encoder, EncoderConfig) else encoder
        )
        probe = tf.zeros([1, _PROBE_FRAMES, frontend.dim]), tf.constant([_PROBE_FRAMES])
        top, lengths, middle = self._encode(probe, training=False)
        self.stride = round(_PROBE_FRAMES / max(int(lengths[0]), 1))
        self._on_middle = "phones" if "text" in heads else None
        if isinstance(self.encoder, Encoder) and not {"text", "phones"} <= set(heads):
            self.encoder.isolates = False  # No other loss would train the layers below.
        self.heads = {
            name: Head((middle if name == self._on_middle else top).shape[-1], classes)
            for name, classes in heads.items()
        }
        self.built = True

    def call(
        self, inputs: tuple[tf.Tensor, tf.Tensor], training: bool = False
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        top, lengths, middle = self._encode(inputs, training=training)
        return self.logits(top, middle), lengths

    def on_padded(
        self, features: tf.Tensor, lengths: tf.Tensor
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        """For inference. A user's encoder gets spare padding, as its kernels may need frames."""
        spare = 0 if isinstance(self.encoder, Encoder) else _SPARE_FRAMES
        missing = tf.maximum(spare - tf.shape(features)[1], 0)
        features = tf.pad(features, [[0, 0], [0, missing], [0, 0]])
        logits, lengths = self(
            (tf.ensure_shape(features, [None, None, self.frontend.dim]), lengths)
        )
        return logits, tf.maximum(lengths, 0)

    def logits(self, top: tf.Tensor, middle: tf.Tensor) -> dict[str, tf.Tensor]:
        """Applies the heads to the encoder's outputs."""
        return {
            name: head(middle if name == self._on_middle else top)
            for name, head in self.heads.items()
        }

    @property
    def lexicon(self) -> Lexicon | None:
        """The pronunciations that the model was trained with."""
        return self._lexicon()

    @property
    def main_head(self) -> str:
        """The head whose output is the model's: text if there is one."""
        return "text" if "text" in self.heads else next(iter(self.heads))

    @property
    def frame_seconds(self) -> float:
        """The time between output frames."""
        return self.stride * self.frontend.geometry[1] / self.frontend.config.sample_rate

    def scaled(self, name: str, log_probs: np.ndarray, prior_scale: float) -> np.ndarray:
        """Divides by the head's prior. That of a CTC head stays uniform, and changes no search."""
        return log_probs - prior_scale * self.heads[name].log_prior().numpy()

    def spellings(self, name: str) -> np.ndarray:
        """`[classes]` strings: what entering each class adds to a head's text."""
        head = self.heads[name]
        if head.topology is None:
            return np.array(["", *(f"{k} " for k in range(1, head.num_classes))], object)
        spellings = np.full(head.num_classes, "", object)
        for symbol in head.topology.symbols:
            spellings[head.topology.classes(symbol)[0]] = symbol + ("" if name == "text" else " ")
        return spellings

    def describe(self) -> tuple[dict[str, Any], dict[str, str]]:
        """What `from_description` needs: JSON content, and the text of further files."""
        encoder: dict[str, Any] = (
            dataclasses.asdict(self.encoder.config)
            if isinstance(self.encoder, Encoder)
            else {"keras": keras.saving.serialize_keras_object(self.encoder)}
        )
        description = {
            "kind": "acoustic",
            "frontend": dataclasses.asdict(self.frontend),
            "encoder": encoder,
            "heads": {
                name: dataclasses.asdict(head.topology) if head.topology else head.num_classes
                for name, head in self.heads.items()
            },
            "uppercase": self.uppercase,
        }
        return description, {"lexicon.json": encode_lexicon(self.lexicon)} if self.lexicon else {}

    @classmethod
    def from_description(
        cls, described: dict[str, Any], files: dict[str, bytes]
    ) -> "AcousticModel":
        """Undoes `describe`. The weights are new."""
        front, encoder = described["frontend"], described["encoder"]
        config = FrontendConfig(**front["config"])
        return cls(
            Frontend(config, tuple(front["mean"]), tuple(front["deviation"])),
            _custom_encoder(encoder["keras"]) if "keras" in encoder else EncoderConfig(**encoder),
            {
                name: Topology(**classes) if isinstance(classes, dict) else classes
                for name, classes in described["heads"].items()
            },
            lexicon=decode_lexicon(files["lexicon.json"]) if "lexicon.json" in files else None,
            uppercase=described["uppercase"],
        )

    def _encode(
        self, inputs: tuple[tf.Tensor, tf.Tensor], *, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        outputs = self.encoder(inputs, training=training)
        if not isinstance(outputs, tuple | list) or len(outputs) not in (2, 3):
            raise InputError(
                "An encoder takes (features, lengths) and must return (frames, lengths), or "
                "(frames, lengths, frames for the phone head)."
            )
        return outputs[0], tf.cast(outputs[1], tf.int32), outputs[2 if outputs[2:] else 0]


def _custom_encoder(config: dict[str, Any]) -> keras.layers.Layer:
    try:
        return keras.saving.deserialize_keras_object(config, safe_mode=True)
    except (TypeError, ValueError):
        raise InputError(
            f"The model's encoder, {config['class_name']}, cannot be rebuilt here. Load the model "
            "from Python, after importing classes marked with "
            "keras.saving.register_keras_serializable. Lambda layers are not loaded."
        ) from None
