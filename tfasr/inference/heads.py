"""The kinds of head. Each knows its own pieces, frame scores and searches, so nothing else asks."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding.frames.search import GreedySearch
from tfasr.decoding.grammars import frame_search, transducer_search
from tfasr.decoding.grammars.spelling import SpelledGrammar
from tfasr.decoding.languages import classes_in_script
from tfasr.decoding.pieces import Outputs, Piece, TransducerPiece
from tfasr.decoding.transducer import RestrictedTransducer
from tfasr.decoding.transducer.frame_scores import SUBFRAMES, frame_scores
from tfasr.decoding.transducer.greedy import TransducerGreedySearch
from tfasr.decoding.transducer.live import LiveGreedyText
from tfasr.formats.lexicon import Lexicon
from tfasr.inference.engine import Engine
from tfasr.inference.frame_searcher import FrameSearcher, graph_scores, pause_frames
from tfasr.inference.frame_tuning import FrameTuning
from tfasr.inference.grammar_searcher import GrammarSearcher
from tfasr.inference.hotwords import extended
from tfasr.inference.neural_lm import NeuralLm
from tfasr.inference.searcher import Searcher
from tfasr.inference.transducer_searcher import TransducerSearcher, word_spellings
from tfasr.inference.transducer_tuning import TransducerTuning
from tfasr.inference.tuning import Tuning
from tfasr.model_store.graphs import Graph
from tfasr.model_store.info import ModelInfo

_SPACE_SHARE_AT_A_CUT = 0.6  # Of the blank's probability. A greedy search then takes the space.


class Words(NamedTuple):
    """What a search knows of words, beside the network.

    Attributes:
        graph: That of a graph search.
        lexicon: In place of the model's own.
        neural_lm: Rescores the graph search, if the head's search leaves a lattice.
    """

    graph: Graph | None = None
    hotwords: Sequence[str] = ()
    lexicon: Lexicon | None = None
    neural_lm: NeuralLm | None = None


class Head(Protocol):
    """One head of a network. Threads may share it.

    Attributes:
        rows_per_frame: The rows of `frame_log_probs` for each frame of the network.
        tuning: The search settings that a recipe tries, if this is the model's main head.
    """

    rows_per_frame: int
    tuning: Tuning

    def piece(
        self, outputs: Outputs, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> Piece:
        """Makes a piece of one run's frames. `history` is None if the run has context before."""

    def frame_log_probs(self, piece: Piece) -> np.ndarray:
        """Returns `[rows_per_frame * time, classes]`, as a CTC or HMM head gives them."""

    def speech_frames(self, piece: Piece) -> np.ndarray:
        """Returns `[time]`: whether the head is writing a word."""

    def before_cut(self, frames: np.ndarray) -> np.ndarray:
        """Returns the frames of a run as they must be if the search runs on into another."""

    def searcher(
        self, config: DecodeConfig, words: Words, calibration: Sequence[float] | None
    ) -> Searcher:
        """Returns the head's search. `calibration` has the weights of the confidences."""

    def grammar_searcher(
        self, config: DecodeConfig, grammar: SpelledGrammar, *, is_unbroken: bool
    ) -> GrammarSearcher:
        """Returns the head's search under a grammar. `is_unbroken` is as in `Network`."""

    def greedy_writer(self) -> Callable[[np.ndarray], str]:
        """Returns a function that gives what the next frames of one recording add to its text."""


def head_of(model: ModelInfo, engine: Engine, name: str, language: str | None) -> Head:
    """Returns the head with this name. With a language, it writes only in that one's script."""
    if model.heads[name].transducer:
        return TransducerHead(model, engine, name, language)
    return FrameHead(model, name)


class FrameHead:
    """A CTC or HMM head, which scores each frame by itself."""

    rows_per_frame = 1

    def __init__(self, model: ModelInfo, name: str) -> None:
        self._model = model
        self._name = name
        self._units = model.heads[name].units
        self.tuning: Tuning = FrameTuning(model)

    def piece(
        self, outputs: Outputs, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> Piece:
        return Piece(outputs, positions, history)

    def frame_log_probs(self, piece: Piece) -> np.ndarray:
        return piece.outputs[self._name]

    def speech_frames(self, piece: Piece) -> np.ndarray:
        return ~pause_frames(piece.outputs[self._name], self._units)

    def before_cut(self, frames: np.ndarray) -> np.ndarray:
        """A model that writes spaces puts none after its last word, so this allows one."""
        units = self._units
        if not (units.separator and units.topology and len(frames)):
            return frames
        space, last = units.topology.classes(units.separator)[0], frames[-1].copy()
        last[space] = np.logaddexp(last[space], last[0] + np.log(_SPACE_SHARE_AT_A_CUT))
        last[0] += np.log1p(-_SPACE_SHARE_AT_A_CUT)
        return np.vstack([frames[:-1], last])

    def searcher(
        self, config: DecodeConfig, words: Words, calibration: Sequence[float] | None
    ) -> Searcher:
        if not words.graph:  # Hotwords then make one, to which no weights apply.
            config = dataclasses.replace(config, lm_weight=1.0, word_penalty=0.0)
        units = self._units.with_lexicon(words.lexicon)
        graph = extended(words.graph, units, config, words.hotwords)
        return FrameSearcher(
            self._model, config, graph, words.lexicon, calibration, words.neural_lm
        )

    def grammar_searcher(
        self, config: DecodeConfig, grammar: SpelledGrammar, *, is_unbroken: bool
    ) -> GrammarSearcher:
        model, head = self._model, self._model.heads[self._name]
        is_hmm = self._units.topology and self._units.topology.kind == "hmm"
        search = frame_search.HmmGrammarSearch if is_hmm else frame_search.CtcGrammarSearch
        begin = functools.partial(search, grammar, config.grammar_tolerance, model.frame_seconds)
        scores = functools.partial(
            graph_scores, head, prior_scale=config.prior_scale if is_hmm else 0
        )
        return GrammarSearcher(model, config, self._name, begin, scores)

    def greedy_writer(self) -> Callable[[np.ndarray], str]:
        search = GreedySearch()

        def write(log_probs: np.ndarray) -> str:
            known = len(search.labels())
            search.advance(log_probs)
            return "".join(self._units.spellings[label] for label in search.labels()[known:])

        return write


class TransducerHead:
    """An RNN-T or a TDT, whose scores depend on the tokens before."""

    rows_per_frame = SUBFRAMES

    def __init__(self, model: ModelInfo, engine: Engine, name: str, language: str | None) -> None:
        self._model = model
        self._name = name
        self._units = model.heads[name].units
        self.tuning: Tuning = TransducerTuning(model)
        self._transducer = engine.transducer(name)
        if language:
            is_allowed = classes_in_script(self._units.spellings, language)
            self._transducer = RestrictedTransducer(self._transducer, is_allowed)

    def piece(
        self, outputs: Outputs, positions: np.ndarray, history: tuple[int, ...] | None
    ) -> Piece:
        """The run's own context gives the history, as `TransducerPiece` explains."""
        search = TransducerGreedySearch(self._transducer, history or ())
        search.advance(outputs[self._name])
        spellings = word_spellings(self._units)
        return TransducerPiece(
            outputs, positions, history or (), found=search.best(), spellings=spellings
        )

    def frame_log_probs(self, piece: Piece) -> np.ndarray:
        frames, history = piece.outputs[self._name], piece.history or ()
        return frame_scores(self._transducer, frames, self._units, history)

    def speech_frames(self, piece: Piece) -> np.ndarray:
        assert isinstance(piece, TransducerPiece)
        is_speech = np.zeros(len(piece), bool)
        for word in piece.words:
            is_speech[word.start : word.end] = True
        return is_speech

    def before_cut(self, frames: np.ndarray) -> np.ndarray:
        return frames

    def searcher(
        self, config: DecodeConfig, words: Words, calibration: Sequence[float] | None
    ) -> Searcher:
        graph = words.graph
        assert graph is None or isinstance(graph, SearchGraph)
        return TransducerSearcher(
            self._model, self._transducer, config, graph, words.hotwords, calibration
        )

    def grammar_searcher(
        self, config: DecodeConfig, grammar: SpelledGrammar, *, is_unbroken: bool
    ) -> GrammarSearcher:
        begin = functools.partial(
            transducer_search.TransducerGrammarSearch,
            self._transducer,
            grammar,
            config.grammar_tolerance,
            self._model.frame_seconds,
            forgets_at_pauses=self._model.can_stream and not is_unbroken,
        )
        return GrammarSearcher(self._model, config, self._name, begin)

    def greedy_writer(self) -> Callable[[np.ndarray], str]:
        live = LiveGreedyText(self._transducer, self._units, self._model.frame_seconds)
        return lambda frames: "".join(live.texts(frames))
