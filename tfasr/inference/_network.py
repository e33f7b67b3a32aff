"""Runs an acoustic model on recordings of any length."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr.decoding._level_changes import level_changes
from tfasr.formats._audio import Audio, AudioSource, read_blocks
from tfasr.formats._kaldi_tables import as_matrix, read_location
from tfasr.frontend._normalization import Moments
from tfasr.inference._windows import run_in_parts, windows
from tfasr.models import SpeechModel
from tfasr.models import _streaming as streaming

LogProbs = dict[str, np.ndarray]  # `[time, classes]` for each head.

_BLOCK_SECONDS = 60
# How far below the level of its input a model still hears speech well.
_FEATURE_TOLERANCE_DB = 1.0
_WAVEFORM_TOLERANCE_DB = 12.0


class Network:
    """A long recording goes through in windows, with margins whose outputs are thrown away.

    If the model normalises its input, then parts with different levels go through one by one.
    """

    def __init__(self, model: SpeechModel) -> None:
        self.model = model
        vector = tf.TensorSpec([None])
        signal = tf.TensorSpec([None, *model.frontend.signal_shape])
        self._whole = tf.function(self._run, input_signature=[signal, vector], autograph=False)
        self._features = tf.function(model.frontend.features, input_signature=[signal])
        self.can_stream = not streaming.why_no_streaming(model)
        if self.can_stream:
            self._advance = tf.function(
                lambda samples, state: streaming.advance(model, samples, state),
                input_signature=[vector, streaming.state_spec(model)],
                autograph=False,
            )

    def log_probs(self, audio: Audio | np.ndarray, mean: Iterable[float] = ()) -> LogProbs:
        """`mean` is the speaker's, for models that use one. Otherwise each window has its own."""
        return joined(self.outputs(self.blocks(audio), mean))

    def outputs(
        self, blocks: Iterable[np.ndarray], mean: Iterable[float] = ()
    ) -> Iterator[LogProbs]:
        """The same piece by piece, for what `blocks` gives."""
        if self.can_stream:
            return self._streamed(blocks)
        return self._windowed(blocks, np.array(list(mean), np.float32))

    def advance(self, samples: np.ndarray, state: list[tf.Tensor]) -> tuple[LogProbs, list]:
        """One step of streaming."""
        log_probs, state = self._advance(checked_samples(samples), state)
        return {name: scores.numpy() for name, scores in log_probs.items()}, state

    def mean_of(self, recordings: Iterable[Audio | np.ndarray]) -> list[float]:
        """The mean frame of a speaker's recordings."""
        moments = Moments()
        for audio in recordings:
            with suppress(InputError):  # It is reported when it is transcribed.
                parts = (Moments.of(self._features(block).numpy()) for block in self.blocks(audio))
                moments = sum(parts, moments)
        return moments.mean.tolist() if moments.count else []

    def blocks(self, audio: Audio | np.ndarray) -> Iterator[np.ndarray]:
        """A recording in pieces, at the model's rate."""
        rate = self.model.frontend.rate
        if shape := self.model.frontend.signal_shape:
            return iter([_checked_frames(audio, shape[0])])
        if isinstance(audio, np.ndarray):
            cuts = range(_BLOCK_SECONDS * rate, len(audio), _BLOCK_SECONDS * rate)
            return iter(np.split(checked_samples(audio), cuts))
        return read_blocks(audio, sample_rate=rate)

    def _streamed(self, blocks: Iterable[np.ndarray]) -> Iterator[LogProbs]:
        log_probs, state = self.advance(np.zeros(0), streaming.initial_state(self.model))
        yield log_probs
        for block in blocks:
            log_probs, state = self.advance(block, state)
            yield log_probs

    def _windowed(self, blocks: Iterable[np.ndarray], mean: np.ndarray) -> Iterator[LogProbs]:
        model, run = self.model, functools.partial(self._run_once, mean=mean)
        for samples, first, end in windows(
            blocks, model.frontend.rate, model.hop, model.window_seconds
        ):
            cuts = self._level_changes(samples, has_speaker_mean=len(mean) > 0)
            log_probs = run_in_parts(run, samples, cuts, model.hop)
            yield {name: scores[first:end] for name, scores in log_probs.items()}

    def _level_changes(self, samples: np.ndarray, *, has_speaker_mean: bool) -> list[int]:
        """There are none for a model that treats a part alone as it does in the whole."""
        frontend = self.model.frontend
        if not frontend.takes_audio or has_speaker_mean:
            return []
        if not frontend.frame_shape:
            return level_changes(samples, frontend.rate, _WAVEFORM_TOLERANCE_DB)
        if frontend.config.normalization in ("global", "none"):
            return []
        return level_changes(samples, frontend.rate, _FEATURE_TOLERANCE_DB)

    def _run_once(self, samples: np.ndarray, mean: np.ndarray) -> LogProbs:
        return {name: scores.numpy() for name, scores in self._whole(samples, mean).items()}

    def _run(self, waveform: tf.Tensor, mean: tf.Tensor) -> dict[str, tf.Tensor]:
        frontend = self.model.frontend
        raw = frontend.features(waveform, native=True)
        frames = frontend.normalize(raw)
        if frontend.config.normalization == "speaker":
            frames = tf.cond(
                tf.size(mean) > 0, lambda: frontend.normalize(raw, mean), lambda: frames
            )
        logits, lengths = self.model.on_padded(frames[None], tf.shape(frames)[:1])
        return {name: tf.nn.log_softmax(scores[0, : lengths[0]]) for name, scores in logits.items()}


def joined(parts: Iterable[LogProbs]) -> LogProbs:
    """Puts the outputs for consecutive parts together."""
    parts = list(parts)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def checked_samples(samples: np.ndarray) -> np.ndarray:
    """Float32 `[samples]`."""
    samples = np.asarray(samples)
    if samples.ndim != 1 or samples.dtype.kind != "f" or not np.isfinite(samples).all():
        raise InputError(
            f"A waveform must be [samples] finite floats in -1..1; got {samples.dtype} of shape "
            f"{samples.shape}."
        )
    return samples.astype(np.float32, copy=False)


def _checked_frames(source: Audio | np.ndarray, dim: int) -> np.ndarray:
    """For a model that was trained on Kaldi's features, and so takes no audio."""
    if isinstance(source, AudioSource) and source.is_features:
        source = read_location("features", source.location, source.allow_pipes)
    if not isinstance(source, np.ndarray) or (source.size and source.shape[1:] != (dim,)):
        raise InputError(f"The model takes Kaldi's features of width {dim}. Give --features.")
    return as_matrix("The input", source.reshape(-1, dim))


def peek(blocks: Iterator[np.ndarray], samples: float) -> tuple[bool, Iterator[np.ndarray]]:
    """Whether there are more than so many samples, and all the blocks."""
    first = []
    for block in blocks:
        first.append(block)
        if (samples := samples - len(block)) < 0:
            break
    return samples < 0, itertools.chain(first, blocks)
