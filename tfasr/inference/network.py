"""Runs an acoustic model on recordings of any length."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfasr._errors import InputError
from tfasr.audio.analysis import Analysis
from tfasr.audio.levels import level_changes
from tfasr.audio.planning import Plan, Window, plan_windows
from tfasr.audio.reading import read_blocks
from tfasr.audio.sources import Audio, AudioSource
from tfasr.decoding.pieces import Outputs, Piece, continuation
from tfasr.decoding.transducer.unbroken import UnbrokenSearch
from tfasr.families.chunks import Chunker
from tfasr.families.family import Family
from tfasr.families.window_rules import usual_rules
from tfasr.formats.kaldi.tables import as_matrix, read_location
from tfasr.inference._parallel import ordered_map
from tfasr.inference.engine import Engine, Feed, State, concatenated
from tfasr.inference.heads import Head, head_of
from tfasr.model_store.info import ModelInfo

_BLOCK_SECONDS = 60
_LOG_PROB_IN_A_GAP = -30.0


class Network:
    """A model's network with its rules for windows. Any number of threads may use one.

    Attributes:
        threads: How many it uses for one recording.
        language: The language that the user has named, if the model states that it knows it.
        is_unbroken: Whether it is a transducer that was trained to stream, so that its search
            runs on through every pause.
    """

    def __init__(
        self,
        model: ModelInfo,
        engine: Engine,
        threads: int = 1,
        family: Family | None = None,
        chunker: Chunker | None = None,
    ) -> None:
        self.model = model
        self.engine = engine
        self.threads = threads
        self.rules = (family.window_rules if family else usual_rules)(model)
        self.is_unbroken = chunker is not None
        if chunker:
            self.rules = replace(self.rules, languages=chunker.languages)
        self.language: str | None = None
        self._heads: dict[tuple[str, str | None], Head] = {}

    def in_language(self, language: str | None) -> Self:
        """Returns this network, held to a language if it states several."""
        other = copy.copy(self)
        other.language = language if language in self.rules.languages else None
        return other

    def with_engine(self, engine: Engine) -> Self:
        """Returns this network under an engine that wraps its own."""
        other = copy.copy(self)
        other.engine = engine
        return other

    def head(self, name: str | None = None) -> Head:
        """Returns the head with this name, or else the main one."""
        # A network that is told the language needs no head that is held to its script.
        key = name or self.model.main_head, None if self.is_unbroken else self.language
        if key not in self._heads:
            self._heads[key] = head_of(self.model, self.engine, *key)
        return self._heads[key]

    def pieces(
        self, blocks: Iterable[np.ndarray], mean: Sequence[float] = (), *, find_speech: bool = True
    ) -> Iterator[Piece]:
        """Yields the frames of a recording for its search.

        Args:
            blocks: The signal, in parts of any size.
            mean: The speaker's, for models that use one. Otherwise each window has its own.
            find_speech: Whether the pauses of a long recording are shortened.
        """
        if self.model.can_stream:
            pieces = self._streamed(blocks)
            yield from self.unbroken_search().utterances(pieces) if self.is_unbroken else pieces
            return
        inputs, plan = self.model.inputs, self.rules.plan
        plan = plan if find_speech else Plan(plan.window_seconds)
        windows = plan_windows(blocks, inputs.rate, inputs.hop, plan)

        def run(window: Window) -> tuple[Window, list[Piece]]:
            return window, self.run_window(window, mean)

        previous = None
        for window, own_pieces in ordered_map(run, windows, self.threads):
            end = window.kept.stop and int(window.positions[window.kept.stop])
            added = continuation(own_pieces, previous, end)
            previous = added[-1] if added else previous
            yield from added

    def run_window(self, window: Window, mean: Sequence[float] = ()) -> list[Piece]:
        """Returns the pieces of a whole window, with its context."""
        if not len(window.positions):
            return []
        runs = _Runs(self, np.array(mean, np.float32))
        if self.rules.run_window:
            pieces = self.rules.run_window(runs, window)
        else:
            pieces = [runs.piece(*part) for part in runs.parts_of_one_level(window)]
        return [replace(piece, positions=window.positions[piece.positions]) for piece in pieces]

    def unbroken_search(self, end_silence: float | None = None) -> UnbrokenSearch:
        """Returns the greedy search of one recording. `end_silence` is for a live one."""
        return UnbrokenSearch(
            self.engine.transducer(head := self.model.main_head),
            head,
            self.model.heads[head].units.spellings,
            self.model.frame_seconds,
            end_silence,
        )

    def run(self, audio: Audio | np.ndarray, mean: Sequence[float] = ()) -> Outputs:
        """Returns the network's own outputs for every frame, without a family's repairs."""
        inputs, blocks = self.model.inputs, self.blocks(audio)
        if self.model.can_stream:
            return concatenated([piece.outputs for piece in self._streamed(blocks)])
        runs = _Runs(self, np.array(mean, np.float32))

        def kept_frames(window: Window) -> Outputs:
            outputs = concatenated([part for part, _, _ in runs.parts_of_one_level(window)])
            return {name: frames[window.kept] for name, frames in outputs.items()}

        windows = plan_windows(blocks, inputs.rate, inputs.hop, Plan(inputs.window_seconds))
        return concatenated(list(ordered_map(kept_frames, windows, self.threads)))

    def frame_log_probs(self, name: str, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yields `Head.frame_log_probs` for each frame of a recording, in parts."""
        head, done = self.head(name), 0
        blank = np.full(self.model.heads[name].units.num_classes, _LOG_PROB_IN_A_GAP, np.float32)
        blank[0] = 0.0
        for piece in filter(len, self.pieces(blocks, find_speech=False)):
            rows = head.frame_log_probs(piece).reshape(len(piece), head.rows_per_frame, -1)
            # A piece that was run between silences has several frames at its first and its last
            # position. Of those, the one that is least likely to be blank is kept.
            order = np.lexsort((rows[:, :, 0].sum(axis=1), piece.positions))
            positions, firsts = np.unique(piece.positions[order], return_index=True)
            frames = order[firsts]
            yield np.tile(blank, (head.rows_per_frame * max(positions[0] - done, 0), 1))
            yield rows[frames[positions >= done]].reshape(-1, len(blank))
            done = max(done, positions[-1] + 1)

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

    def _streamed(self, blocks: Iterable[np.ndarray]) -> Iterator[Piece]:
        run = CausalRun(self)
        yield from map(run.advance, blocks)
        yield run.finish()


class CausalRun:
    """A causal network on one recording. A shallow copy goes on from the same point by itself."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._state: State = {}
        self._num_frames = 0

    def advance(self, samples: np.ndarray) -> Piece:
        """Returns the frames that the next samples complete."""
        return self._run(checked_samples(samples), is_last=False)

    def finish(self) -> Piece:
        """Ends the recording, and returns any frames that have waited for later samples."""
        return self._run(np.zeros(0, np.float32), is_last=True)

    def _run(self, samples: np.ndarray, *, is_last: bool) -> Piece:
        network, first = self._network, self._num_frames
        feed = Feed(samples, self._state, is_last, network.language)
        [(outputs, self._state)] = network.engine.advance([feed])
        self._num_frames += len(outputs[network.model.main_head])
        return Piece(outputs, np.arange(first, self._num_frames))


@dataclass(frozen=True)
class _Runs:
    """The runs of a network for one speaker. It is the `WindowNetwork` that a family gets."""

    network: Network
    mean: np.ndarray

    @property
    def model(self) -> ModelInfo:
        return self.network.model

    @property
    def language(self) -> str | None:
        return self.network.language

    def encode(self, signal: np.ndarray) -> Outputs:
        return self.network.engine.encode([signal], self.mean)[0]

    def piece(
        self, outputs: Outputs, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> Piece:
        return self.network.head().piece(outputs, positions, history)

    def parts_of_one_level(
        self, window: Window
    ) -> Iterator[tuple[Outputs, np.ndarray, tuple[int, ...] | None]]:
        """Runs each part by itself, and yields the arguments of `piece` for it.

        The search runs on across the parts, since a change of level may lie inside a word.
        """
        inputs, tolerance_db = self.model.inputs, self.network.rules.level_tolerance_db
        hop, count, cuts = inputs.hop, len(window.positions), []
        if tolerance_db is not None and not len(self.mean):
            cuts = level_changes(Analysis(window.signal, inputs.rate), tolerance_db)
        starts = sorted({0, *(frame for cut in cuts if (frame := round(cut / hop)) < count)})
        signals = np.split(window.signal, [start * hop for start in starts[1:]])
        runs = self.network.engine.encode(signals, self.mean)
        for start, end, outputs in itertools.zip_longest(starts, starts[1:], runs):
            if end:
                outputs = {
                    name: self.network.head(name).before_cut(_of_length(frames, end - start))
                    for name, frames in outputs.items()
                }
            positions = np.minimum(start + np.arange(len(outputs[self.model.main_head])), count - 1)
            yield outputs, positions, None if window.kept.start or start else ()


def _of_length(log_probs: np.ndarray, frames: int) -> np.ndarray:
    """Repeats the last frame to fill the time. If there is none, no class is favoured."""
    if not len(log_probs):
        classes = log_probs.shape[1]
        return np.full((frames, classes), -np.log(classes), log_probs.dtype)
    return log_probs[np.minimum(np.arange(frames), len(log_probs) - 1)]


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
