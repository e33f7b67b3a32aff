"""The whole way from a waveform to a network's input, shared by training, decoding and export."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import tensorflow as tf

from tfasr.config import FrontendConfig
from tfasr.frontend._augment import change_speed
from tfasr.frontend.context import add_deltas
from tfasr.frontend.features import fbank, frame_geometry, log_spectrogram, mfcc
from tfasr.frontend.normalization import normalize, speech_mean

# About the energy of rounding to 16 bits. Like Kaldi's dither, it keeps digital silence from
# lying far below anything that a microphone records.
_ENERGY_FLOOR = 1.0


@dataclass(frozen=True)
class Frontend:
    """Features and their CMVN: a configuration with a rate, and the training set's statistics."""

    takes_audio: ClassVar[bool] = True

    config: FrontendConfig
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()

    @property
    def dim(self) -> int:
        """The width of a frame."""
        return len(self.mean)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """The shape of the network's input at one time."""
        return (self.dim,)

    @property
    def signal_shape(self) -> tuple[int, ...]:
        """The shape of what it takes at one time: none, for the samples of a waveform."""
        return ()

    @property
    def rate(self) -> int:
        """How many of those make a second."""
        return self.config.sample_rate

    @property
    def geometry(self) -> tuple[int, int]:
        """The size of a frame and the shift between frames, in samples."""
        size_ms = 20 if self.config.feature_type == "spectrogram" else 25
        return frame_geometry(self.config.sample_rate, size_ms)

    def features(self, waveform: tf.Tensor, *, native: bool | None = None) -> tf.Tensor:
        """`[samples]` to `[time, dim]`, not yet normalised. `native` is as for `fbank`."""
        config = self.config
        rate, bins, floor = config.sample_rate, config.num_mel_bins, _ENERGY_FLOOR
        if config.feature_type == "fbank":
            frames = fbank(
                waveform, sample_rate=rate, num_mel_bins=bins, energy_floor=floor, native=native
            )
        elif config.feature_type == "mfcc":
            ceps = config.num_ceps
            frames = mfcc(
                waveform,
                sample_rate=rate,
                num_mel_bins=bins,
                num_ceps=ceps,
                energy_floor=floor,
                native=native,
            )
        else:
            frames = log_spectrogram(waveform, sample_rate=rate, energy_floor=floor)
        return add_deltas(frames, order=config.delta_order)

    def change_speed(self, signal: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        """Speed perturbation of what this front end takes."""
        return change_speed(signal, factor)

    def normalize(self, frames: tf.Tensor, speaker_mean: tf.Tensor | None = None) -> tf.Tensor:
        """Applies CMVN. Without `speaker_mean`, a recording is its own speaker."""
        if self.config.normalization == "none":
            return frames
        mean = tf.constant(self.mean) if self.config.normalization == "global" else speaker_mean
        if self.config.normalization in ("speech", "auto"):
            mean = speech_mean(frames, self._log_energies(frames))
        return normalize(frames, mean=mean, deviation=tf.constant(self.deviation))

    def _log_energies(self, frames: tf.Tensor) -> tf.Tensor:
        """Each frame's energy in the lower bands, since pre-emphasis makes faint hiss look loud."""
        if self.config.feature_type == "mfcc":
            return frames[:, 0]
        bands = self.dim // (1 + self.config.delta_order)
        return tf.reduce_logsumexp(frames[:, : (bands + 1) // 2], axis=1)

    def __call__(
        self,
        waveform: tf.Tensor,
        speaker_mean: tf.Tensor | None = None,
        *,
        native: bool | None = None,
    ) -> tf.Tensor:
        """`[samples]` to normalised `[time, dim]`."""
        return self.normalize(self.features(waveform, native=native), speaker_mean)

    def describe(self) -> dict[str, Any]:
        """JSON content for `frontend_from`."""
        return dataclasses.asdict(self)


class WaveformFrontend(Frontend):
    """Passes the `[samples]` on, for an encoder that takes waveforms."""

    @classmethod
    def at(cls, sample_rate: int) -> "WaveformFrontend":
        """The one for this rate."""
        return cls(FrontendConfig(sample_rate=sample_rate, normalization="none"))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return ()

    @property
    def geometry(self) -> tuple[int, int]:
        return 1, 1

    def features(self, waveform: tf.Tensor, *, native: bool | None = None) -> tf.Tensor:
        return tf.cast(waveform, tf.float32)

    def describe(self) -> dict[str, Any]:
        return {"waveform_rate": self.config.sample_rate}


class TableFrontend(Frontend):
    """Only normalises. It takes Kaldi's `[time, dim]` features, 100 a second, in place of audio."""

    takes_audio = False

    @property
    def signal_shape(self) -> tuple[int, ...]:
        return self.frame_shape

    @property
    def rate(self) -> int:
        return 100

    @property
    def geometry(self) -> tuple[int, int]:
        return 1, 1

    def features(self, waveform: tf.Tensor, *, native: bool | None = None) -> tf.Tensor:
        return tf.cast(waveform, tf.float32)

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "takes_features": True}


@dataclass(frozen=True)
class FrozenFrontend(Frontend):
    """Takes the stored outputs of an encoder's frozen layers: frames of `width`, in a flat row."""

    takes_audio = False
    width: int = 1
    frame_seconds: float = 1.0

    @property
    def dim(self) -> int:
        return self.width

    @property
    def rate(self) -> int:
        return round(self.width / self.frame_seconds)

    @property
    def geometry(self) -> tuple[int, int]:
        return self.width, self.width

    def features(self, waveform: tf.Tensor, *, native: bool | None = None) -> tf.Tensor:
        return tf.reshape(waveform, [-1, self.width])

    def change_speed(self, signal: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
        """Repeats or drops frames."""
        frames = self.features(signal)
        count = tf.cast(tf.shape(frames)[0], tf.float32)
        times = (tf.range(tf.floor(count / factor)) + 0.5) * factor
        return tf.reshape(tf.gather(frames, tf.cast(times, tf.int32)), [-1])


def frontend_from(described: dict[str, Any]) -> Frontend:
    """Undoes `describe`."""
    if "waveform_rate" in described:
        return WaveformFrontend.at(described["waveform_rate"])
    statistics = (tuple(described[name]) for name in ("mean", "deviation"))
    kind = TableFrontend if described.get("takes_features") else Frontend
    return kind(FrontendConfig(**described["config"]), *statistics)
