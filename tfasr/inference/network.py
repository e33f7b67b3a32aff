"""Runs an acoustic model on recordings of any length."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr.decoding import transducer_scores
from tfasr.decoding.level_changes import level_changes
from tfasr.formats.audio.reading import Audio, AudioSource, read_blocks
from tfasr.formats.kaldi.tables import as_matrix, read_location
from tfasr.inference._parallel import ordered_map
from tfasr.inference._reruns import Reruns
from tfasr.inference.engine import Engine, Outputs
from tfasr.inference.windows import Window, of_length, parts_between, windows
from tfasr.model_store.info import ModelInfo
from tfasr.units import Units

_BLOCK_SECONDS = 60
# How far below the level of its input a model still hears speech well.
_FEATURE_TOLERANCE_DB = 1.0
_WAVEFORM_TOLERANCE_DB = 12.0
_SPACE_SHARE_AT_A_CUT = 0.6  # Of the blank's probability. A greedy search then takes the space.


class Network:
    """A long recording goes through in windows, with margins whose outputs are thrown away.

    If the model normalises its input, then parts with different levels go through one by one.
    Any number of threads may use one network. `threads` is how many it uses for one recording.
    """

    def __init__(self, model: ModelInfo, engine: Engine, threads: int = 1) -> None:
        self.model = model
        self.engine = engine
        self.threads = threads

    def run(self, audio: Audio | np.ndarray, mean: Sequence[float] = ()) -> Outputs:
        """`mean` is the speaker's, for models that use one. Otherwise each window has its own."""
        parts = list(self.outputs(self.blocks(audio), mean))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def outputs(
        self, blocks: Iterable[np.ndarray], mean: Sequence[float] = ()
    ) -> Iterator[Outputs]:
        """The same for what `blocks` gives, with a piece for each time that the network runs."""
        if self.model.can_stream:
            return self._streamed(blocks)
        inputs = self.model.inputs
        pieces = windows(blocks, inputs.rate, inputs.hop, inputs.window_seconds)
        run = functools.partial(self._run_window, mean=np.array(mean, np.float32))
        return itertools.chain.from_iterable(ordered_map(run, pieces, self.threads))

    def advance(self, samples: np.ndarray, state: Any) -> tuple[Outputs, Any]:
        """One step of streaming. The first state is None."""
        return self.engine.advance(checked_samples(samples), state)

    def frame_log_probs(self, head: str, outputs: Outputs) -> np.ndarray:
        """One piece's `[rows_per_frame * time, classes]`, as a CTC or HMM head gives them."""
        info = self.model.heads[head]
        if not info.transducer:
            return outputs[head]
        transducer = self.engine.transducer(head)
        return transducer_scores.frame_scores(transducer, outputs[head], info.units)

    def rows_per_frame(self, head: str) -> int:
        """A transducer may emit several tokens in one frame, and so its scores have finer steps."""
        return transducer_scores.SUBFRAMES if self.model.heads[head].transducer else 1

    def mean_of(self, recordings: Iterable[Audio | np.ndarray]) -> list[float]:
        """The mean frame of a speaker's recordings."""
        sums, count = np.zeros(1), 0
        for audio in recordings:
            with suppress(InputError):  # It is reported when it is transcribed.
                for frames in map(self.engine.features, self.blocks(audio)):
                    sums = sums + frames.sum(axis=0, dtype=np.float64)
                    count += len(frames)
        return (sums / count).tolist() if count else []

    def blocks(self, audio: Audio | np.ndarray) -> Iterator[np.ndarray]:
        """A recording in pieces, at the model's rate."""
        inputs = self.model.inputs
        if inputs.feature_width:
            return iter([_checked_frames(audio, inputs.feature_width)])
        if isinstance(audio, np.ndarray):
            size = _BLOCK_SECONDS * inputs.rate
            return iter(np.split(checked_samples(audio), range(size, len(audio), size)))
        return read_blocks(audio, sample_rate=inputs.rate)

    def _streamed(self, blocks: Iterable[np.ndarray]) -> Iterator[Outputs]:
        state = None
        for block in itertools.chain([np.zeros(0)], blocks):  # No audio still gives empty outputs.
            outputs, state = self.advance(block, state)
            yield outputs

    def _run_window(self, window: Window, mean: np.ndarray) -> list[Outputs]:
        first, end = window.kept_frames.start, window.kept_frames.stop
        kept, offset = [], 0
        for part in self._run_in_parts(window.samples, mean):
            within = slice(max(first - offset, 0), None if end is None else max(end - offset, 0))
            kept.append({name: frames[within] for name, frames in part.items()})
            offset += len(part[self.model.main_head])
        return kept

    def _run_in_parts(self, samples: np.ndarray, mean: np.ndarray) -> Iterator[Outputs]:
        """Each part of one level goes through by itself, and every frame keeps its time."""
        heads, hop = self.model.heads, self.model.inputs.hop
        parts = parts_between(samples, [] if len(mean) else self._level_changes(samples), hop)
        for number, part in enumerate(parts, 1):
            outputs = self.engine.encode(part, mean)
            if number < len(parts):
                outputs = {k: of_length(v, len(part) // hop) for k, v in outputs.items()}
                for name, frames in outputs.items():
                    if not heads[name].transducer:
                        _allow_word_end(frames, heads[name].units)
            yield from self._with_reruns(part, outputs, mean)

    def _with_reruns(
        self, samples: np.ndarray, outputs: Outputs, mean: np.ndarray
    ) -> list[Outputs]:
        head, inputs = self.model.main_head, self.model.inputs
        if len(outputs) > 1 or not self.model.heads[head].transducer:
            return [outputs]

        def encode(samples: np.ndarray) -> np.ndarray:
            return self.engine.encode(samples, mean)[head]

        reruns = Reruns(encode, self.engine.transducer(head), samples, inputs.rate, inputs.hop)
        return [{head: frames} for frames in reruns.corrected(outputs[head])]

    def _level_changes(self, samples: np.ndarray) -> list[int]:
        """There are none for a model that treats a part alone as it does in the whole."""
        inputs = self.model.inputs
        if inputs.feature_width or inputs.normalization in ("global", "none"):
            return []
        if inputs.normalization == "waveform":
            return level_changes(samples, inputs.rate, _WAVEFORM_TOLERANCE_DB)
        return level_changes(samples, inputs.rate, _FEATURE_TOLERANCE_DB)


def _allow_word_end(log_probs: np.ndarray, units: Units) -> None:
    """Lets a space follow the last word of a part, where a model that writes spaces puts none."""
    if units.separator and units.topology and len(log_probs):
        space, last = units.topology.classes(units.separator)[0], log_probs[-1]
        last[space] = np.logaddexp(last[space], last[0] + np.log(_SPACE_SHARE_AT_A_CUT))
        last[0] += np.log1p(-_SPACE_SHARE_AT_A_CUT)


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
