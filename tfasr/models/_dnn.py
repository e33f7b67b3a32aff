"""The multitask DNN."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfasr.config import DnnConfig
from tfasr.formats._priors import kaldi_log_prior
from tfasr.frontend import splice
from tfasr.frontend._masking import Stft
from tfasr.models._layers import Projection

_FINISH = {"linear": tf.identity, "mask": tf.sigmoid, "softmax": tf.nn.log_softmax}


@dataclass(frozen=True)
class FrameHead:
    """`counts` are those of a softmax head's labels, if it learnt from alignments."""

    name: str
    kind: str
    width: int
    counts: tuple[int, ...] = ()

    def log_prior(self) -> np.ndarray:
        """What `tfasr_priors --format=kaldi` would give."""
        return kaldi_log_prior(np.array(self.counts) + 0.5).astype(np.float32)


class Dnn(keras.Model):
    """Maps spliced `[frames, width]` to each head's values before its sigmoid or softmax.

    Get one from a trainer's directory with `load_model`. `sample_rate` is 0 unless it enhances.
    """

    def __init__(
        self,
        config: DnnConfig,
        heads: tuple[FrameHead, ...],
        mean: tuple[float, ...],
        deviation: tuple[float, ...],
        sample_rate: int = 0,
    ) -> None:
        super().__init__()
        self.config, self.heads, self.sample_rate = config, heads, sample_rate
        self.mean, self.deviation = np.array(mean), np.array(deviation)
        width = (config.left_context + 1 + config.right_context) * len(mean)
        self.hidden = []
        for _ in range(config.num_layers):
            dropout = 1 - config.keep_prob
            self.hidden.append(Projection(width, config.num_units, config.active_func, dropout))
            width = config.num_units
        self.projections = [Projection(width, head.width) for head in heads]
        self.built = True

    def call(self, spliced: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        context = self.config.left_context + 1 + self.config.right_context
        mean, scale = (np.tile(v, context).astype("f") for v in (self.mean, 1 / self.deviation))
        rows = (spliced - mean) * scale
        for layer in self.hidden:
            rows = layer(rows, training=training)
        return {h.name: own(rows) for h, own in zip(self.heads, self.projections, strict=True)}

    def on_frames(self, frames: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each head's outputs for one utterance's `[time, dim]`; a softmax gives log posteriors."""
        raw = self(splice(frames, left=self.config.left_context, right=self.config.right_context))
        return {head.name: _FINISH[head.kind](raw[head.name]) for head in self.heads}

    def enhance(self, waveform: tf.Tensor) -> tf.Tensor:
        """Masks the spectra of `[samples]`, and keeps their phase. Both heads have a say."""
        stft = Stft(self.sample_rate)
        spectra = stft(waveform)
        masks = self.on_frames(stft.features(spectra))
        mask = (masks["speech"] + 1 - masks["noise"]) / 2
        return stft.invert(spectra * tf.cast(mask, tf.complex64), tf.size(waveform))

    def describe(self) -> tuple[dict[str, Any], dict[str, str]]:
        """What `from_description` needs: JSON content, and no further files."""
        return {
            "kind": "dnn",
            "network": dataclasses.asdict(self.config),
            "heads": [dataclasses.asdict(head) for head in self.heads],
            "mean": self.mean.tolist(),
            "deviation": self.deviation.tolist(),
            "sample_rate": self.sample_rate,
        }, {}

    @classmethod
    def from_description(cls, described: dict[str, Any], files: dict[str, bytes]) -> "Dnn":
        """Undoes `describe`. The weights are new."""
        return cls(
            DnnConfig(**described["network"]),
            tuple(FrameHead(**{**h, "counts": tuple(h["counts"])}) for h in described["heads"]),
            *(described[key] for key in ("mean", "deviation", "sample_rate")),
        )
