"""Searches the scores of a CTC or HMM head for words, with their times and confidences."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfasr.automata.extra_words import ExtendedGraph
from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding import confidence
from tfasr.decoding.frames.forcing import force
from tfasr.decoding.frames.fst_search import FstSearch
from tfasr.decoding.frames.path_hypothesis import (
    classes_of_frames,
    forced_words,
    frames_of,
    hypothesis_of,
    words_of_tokens,
)
from tfasr.decoding.frames.rescoring import LatticeRescoring, WordPredictor
from tfasr.decoding.frames.search import GreedySearch, PrefixSearch, Search, sample_labels
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.hypothesis_words import SpelledWord
from tfasr.decoding.pieces import Piece
from tfasr.formats.lexicon import Lexicon
from tfasr.formats.transcripts.results import Alternative, Transcript, Word
from tfasr.formats.words import in_case, is_punctuation, without_markers
from tfasr.inference.searcher import PauseFinder
from tfasr.model_store.graphs import Graph
from tfasr.model_store.info import HeadInfo, ModelInfo
from tfasr.units import Tokens, Units

_LATTICE_BEAM = 10.0
_SAMPLES = 100  # The competing hypotheses that a confidence is estimated from.
_SAMPLE_SCALE = 0.6


@dataclass
class FrameSearcher:
    """A `Searcher` of log probabilities. `config` must name its search, not `auto`.

    Attributes:
        graph: That of a graph search. With hotwords, the other searches have one too.
        lexicon: In place of the model's own.
        calibration: The weights of the confidences; by default general ones.
        neural_lm: Rescores each final result of a graph with a language model.
    """

    model: ModelInfo
    config: DecodeConfig
    graph: Graph | None = None
    lexicon: Lexicon | None = None
    calibration: Sequence[float] | None = None
    neural_lm: WordPredictor | None = None

    def __post_init__(self) -> None:
        model, config = self.model, self.config
        self.head = config.head if config.head in model.heads else model.main_head
        self.units: Units = model.heads[self.head].units.with_lexicon(self.lexicon)
        writing = model.heads[model.main_head if self.graph else self.head].units
        self.space = " " if writing.spaced else ""
        usual = confidence.GRAPH_WEIGHTS if config.search == "graph" else confidence.GREEDY_WEIGHTS
        self.weights: Sequence[float] = self.calibration or usual

    def begin(self, *, with_words: bool, nbest: int, first: Piece | None = None) -> "FrameSearch":
        return FrameSearch(self, with_words=with_words, nbest=nbest)

    def pause_finder(self) -> PauseFinder:
        return functools.partial(pause_frames, units=self.units)

    def scores(self, log_probs: np.ndarray) -> np.ndarray:
        """What the search takes, from the head's `[time, classes]`."""
        if self.config.search != "graph":
            return log_probs
        return graph_scores(self.model.heads[self.head], log_probs, self.config.prior_scale)

    def tokens(self, labels: list[int]) -> list[int] | None:
        """The classes that a search's labels stand for; None if the labels stand for whole words.

        Without a language model, a head of `Tokens` keeps its own capitals and punctuation.
        """
        graph = self.graph
        if not graph:
            return labels
        if isinstance(self.units, Tokens) and isinstance(graph, ExtendedGraph) and not graph.words:
            return [token for label in labels for token in graph.extra_classes[label]]
        return None

    def words(self, labels: list[int]) -> list[str]:
        """The words of a search's labels. Without spaces in the language, a symbol is a word."""
        tokens = self.tokens(labels)
        if tokens is None:
            assert self.graph
            text = in_case(" ".join(self.graph.spell(labels)), upper=self.model.uppercase)
        else:
            text = ("" if self.space else " ").join(self.units.spellings[k] for k in tokens)
        return without_markers(text).split()


class FrameSearch:
    """The search between two endpoints."""

    def __init__(self, searcher: FrameSearcher, *, with_words: bool, nbest: int) -> None:
        self._searcher = searcher
        self._with_words = with_words
        self._nbest = nbest
        self._frames = [np.zeros((0, searcher.units.num_classes), np.float32)]
        graph, config = searcher.graph, searcher.config
        self._search: Search
        if isinstance(graph, SearchGraph):
            needs_lattice = with_words or searcher.neural_lm is not None
            self._search = WordSearch(graph, config, _LATTICE_BEAM if needs_lattice else 0.0)
        elif graph:
            self._search = FstSearch(graph, config)
        elif config.search == "beam":
            self._search = PrefixSearch(config.beam_size)
        else:
            self._search = GreedySearch()

    def advance(self, outputs: np.ndarray) -> None:
        """Takes the head's next `[time, classes]`."""
        self._search.advance(self._searcher.scores(outputs))
        if self._with_words:
            self._frames.append(outputs)

    def words(self) -> list[str]:
        """The best words so far."""
        return self._searcher.words(self._search.labels())

    def settled_words(self) -> list[str]:
        """Returns the first of `words`, which no later frame can change."""
        return self.words()[:-1] if isinstance(self._search, GreedySearch) else []

    def final_words(self) -> list[str]:
        """The best words if the segment ends here, after any rescoring."""
        searcher, search = self._searcher, self._search
        if not (searcher.neural_lm and isinstance(search, WordSearch)):
            return self.words()
        assert isinstance(searcher.graph, SearchGraph)
        rescoring = LatticeRescoring(
            search.word_arcs(), searcher.graph, searcher.neural_lm, searcher.config
        )
        return searcher.words(rescoring.best_labels())

    def hypothesis(self) -> Hypothesis:
        """The best tokens so far, with their frames and scores. It needs `with_words`."""
        return self._aligned(self.words(), np.concatenate(self._frames))[0]

    def transcript(self) -> Transcript:
        """Returns the result, with times that count from the search's first frame."""
        searcher, words = self._searcher, self.final_words()
        text, step = searcher.space.join(words), searcher.model.frame_seconds
        if not self._with_words:
            return Transcript(text)
        frames, features = self._frames_and_features(words)
        chances = confidence.confidences(features, searcher.weights).round(3).tolist()
        timed = []
        for word, own_frames, chance in zip(words, frames, chances, strict=True):
            start, end = (step * np.array([own_frames[0], own_frames[-1] + 1])).round(3).tolist()
            timed.append(Word(word, start, end, chance))
        return Transcript(text, timed, self._alternatives(text) if self._nbest > 1 else [])

    def evidence(self) -> tuple[list[str], np.ndarray]:
        """Returns the final words, and the features of their confidences. It needs `with_words`."""
        words = self.final_words()
        return words, self._frames_and_features(words)[1]

    def _frames_and_features(self, words: list[str]) -> tuple[list[np.ndarray], np.ndarray]:
        """Each word's frames, and the features that its confidence follows from."""
        log_probs = np.concatenate(self._frames)
        hypothesis, aligned_words = self._aligned(words, log_probs)
        if len(aligned_words) == len(words):
            frames = [frames_of(word, hypothesis) for word in aligned_words]
        else:  # Such as for a word that a stored graph has, but no lexicon.
            frames = _equal_shares(len(log_probs), len(words))
        classes = classes_of_frames(hypothesis, len(log_probs))
        samples = []
        if words and isinstance(self._search, WordSearch):
            samples = self._search.samples(_SAMPLES, _SAMPLE_SCALE)
        elif words and not self._searcher.graph:
            samples = sample_labels(log_probs, _SAMPLES, _SAMPLE_SCALE)
        spelled = functools.cache(lambda labels: self._searcher.words(list(labels)))
        competitors = [spelled(tuple(labels)) for labels in samples]
        return frames, confidence.evidence(
            words, competitors, [log_probs[t, classes[t]] for t in frames]
        )

    def _aligned(
        self, words: list[str], log_probs: np.ndarray
    ) -> tuple[Hypothesis, list[SpelledWord]]:
        """The best path through the search's result, and each word's tokens on it."""
        searcher, units = self._searcher, self._searcher.units
        tokens = searcher.tokens(self._search.labels())
        classes = log_probs.argmax(axis=1)
        if tokens is None:
            variants = [units.pronunciations(word) for word in words]
            path = None
            if words and all(variants):
                path = force(searcher.scores(log_probs), variants, units)
            if not path:
                return hypothesis_of(classes, log_probs), []
            hypothesis = hypothesis_of(path.classes, log_probs, path.symbols)
            return hypothesis, forced_words(words, path, hypothesis)
        if tokens and not isinstance(self._search, GreedySearch):
            symbols = tuple(units.symbols[token - 1] for token in tokens)
            if path := force(log_probs, [(symbols,)], units):
                classes = path.classes
        hypothesis = hypothesis_of(classes, log_probs)
        return hypothesis, words_of_tokens(hypothesis.tokens, units)

    def _alternatives(self, text: str) -> list[Alternative]:
        searcher, search = self._searcher, self._search
        topology = searcher.units.topology
        if isinstance(search, GreedySearch) and topology and topology.kind == "ctc":
            search = PrefixSearch(max(searcher.config.beam_size, 2 * self._nbest))
            search.advance(np.concatenate(self._frames))
        scores: dict[str, float] = {}
        if isinstance(search, PrefixSearch | WordSearch):
            for labels, score in search.best(2 * self._nbest):
                scores.setdefault(searcher.space.join(searcher.words(labels)), score)
        own_score = scores.pop(text, max(scores.values(), default=0.0))
        others = [
            Alternative(other, round(min(score - own_score, 0), 3))
            for other, score in scores.items()
        ]
        return [Alternative(text, 0.0), *others][: self._nbest]


def _equal_shares(num_frames: int, num_words: int) -> list[np.ndarray]:
    """Divides the frames evenly among the words, and gives each at least one."""
    bounds = np.linspace(0, num_frames, num_words + 1).astype(int)
    return [np.arange(start, max(end, start + 1)) for start, end in itertools.pairwise(bounds)]


def pause_frames(log_probs: np.ndarray, units: Units) -> np.ndarray:
    """Returns `[time]`: whether the best class is the blank, silence, or a space between words."""
    best, spellings = log_probs.argmax(axis=1), units.spellings
    return np.asarray((best == 0) | (best == (spellings.index(" ") if " " in spellings else 0)))


def graph_scores(head: HeadInfo, log_probs: np.ndarray, prior_scale: float) -> np.ndarray:
    """Scaled log-likelihoods. Punctuation may pass for the blank, since a graph's words lack it."""
    scores, units = log_probs - prior_scale * head.log_prior, head.units
    if marks := _punctuation_classes(units.spellings):
        scores[:, 0] = np.logaddexp.reduce(scores[:, (0, *marks)], axis=1)
    if units.spellings.count(" ") > 1:  # A graph has one separator, for which any space may pass.
        spaces = [k for k, text in enumerate(units.spellings) if text == " "]
        scores[:, spaces] = np.logaddexp.reduce(scores[:, spaces], axis=1, keepdims=True)
    return scores


@functools.lru_cache(maxsize=8)
def _punctuation_classes(spellings: tuple[str, ...]) -> list[int]:
    """The apostrophe is a part of words."""
    marks = ((k, text) for k, text in enumerate(spellings) if len(text) == 1 and text != "'")
    return [k for k, text in marks if is_punctuation(text)]
