"""Searches the scores of a CTC or HMM head for words, with their times and confidences."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding import confidence
from tfasr.decoding.forcing import force
from tfasr.decoding.fst_search import FstSearch
from tfasr.decoding.search import GreedySearch, PrefixSearch, Search, sample_labels
from tfasr.decoding.word_search import WordSearch
from tfasr.formats.lexicon import Lexicon
from tfasr.formats.transcripts.results import Alternative, Transcript, Word
from tfasr.formats.words import in_case, is_punctuation, without_markers
from tfasr.model_store.graphs import Graph
from tfasr.model_store.info import HeadInfo, ModelInfo
from tfasr.units import Units

_LATTICE_BEAM = 10.0
_SAMPLES = 100  # The competing hypotheses that a confidence is estimated from.
_SAMPLE_SCALE = 0.6


@dataclass
class FrameSearcher:
    """A `Searcher` of log probabilities. `config` must name its search, not `auto`.

    Attributes:
        graph: For a graph search or, with hotwords, for another.
        lexicon: In place of the model's own.
        calibration: The weights of the confidences; by default general ones.
    """

    model: ModelInfo
    config: DecodeConfig
    graph: Graph | None = None
    lexicon: Lexicon | None = None
    calibration: Sequence[float] | None = None

    def __post_init__(self) -> None:
        model, config = self.model, self.config
        self.head = config.head if config.head in model.heads else model.main_head
        self.units: Units = model.heads[self.head].units.with_lexicon(self.lexicon)
        writing = model.heads[model.main_head if self.graph else self.head].units
        self.space = " " if writing.spaced else ""
        usual = confidence.GRAPH_WEIGHTS if config.search == "graph" else confidence.GREEDY_WEIGHTS
        self.weights = self.calibration or usual

    def begin(self, *, with_words: bool, nbest: int) -> "FrameSearch":
        return FrameSearch(self, with_words=with_words, nbest=nbest)

    def is_pause(self, outputs: np.ndarray) -> np.ndarray:
        """Whether the best class is the blank, silence, or the space between words."""
        best, spellings = outputs.argmax(axis=1), self.units.spellings
        return (best == 0) | (best == (spellings.index(" ") if " " in spellings else 0))

    def scores(self, log_probs: np.ndarray) -> np.ndarray:
        """What the search takes, from the head's `[time, classes]`."""
        if self.config.search != "graph":
            return log_probs
        return graph_scores(self.model.heads[self.head], log_probs, self.config.prior_scale)

    def words(self, labels: list[int]) -> list[str]:
        """The words of a search's labels. Without spaces in the language, a symbol is a word."""
        if self.graph:
            text = in_case(" ".join(self.graph.spell(labels)), upper=self.model.uppercase)
        else:
            text = ("" if self.space else " ").join(self.units.spellings[k] for k in labels)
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
            self._search = WordSearch(graph, config, _LATTICE_BEAM if with_words else 0.0)
        elif graph:
            self._search = FstSearch(graph, config)
        else:
            self._search = (
                PrefixSearch(config.beam_size) if config.search == "beam" else GreedySearch()
            )

    def advance(self, outputs: np.ndarray) -> None:
        """Takes the head's next `[time, classes]`."""
        self._search.advance(self._searcher.scores(outputs))
        if self._with_words:
            self._frames.append(outputs)

    def words(self) -> list[str]:
        """The best words so far."""
        return self._searcher.words(self._search.labels())

    def transcript(self, start_seconds: float) -> Transcript:
        """The result for a segment that begins so many seconds into its recording."""
        searcher, words = self._searcher, self.words()
        text, step = searcher.space.join(words), searcher.model.frame_seconds
        if not self._with_words:
            return Transcript(text)
        frames, features = self.evidence(words)
        chances = confidence.confidences(features, searcher.weights).round(3).tolist()
        times = [
            (start_seconds + step * np.array([own[0], own[-1] + 1])).round(3).tolist()
            for own in frames
        ]
        timed = [Word(w, a, b, c) for w, (a, b), c in zip(words, times, chances, strict=True)]
        return Transcript(text, timed, self._alternatives(text) if self._nbest > 1 else [])

    def evidence(self, words: list[str]) -> tuple[list[np.ndarray], np.ndarray]:
        """Each word's frames, and the features that its confidence follows from."""
        log_probs = np.concatenate(self._frames)
        classes, frames = self._path(words, log_probs)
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

    def _path(self, words: list[str], log_probs: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """A class for each frame, and the frames of each word."""
        searcher, units, classes = self._searcher, self._searcher.units, log_probs.argmax(axis=1)
        frames: list[np.ndarray] = []
        if not words:
            return classes, frames
        if searcher.graph:
            variants = list(map(units.pronunciations, words))
            if all(variants) and (path := force(searcher.scores(log_probs), variants, units)):
                classes, frames = path.classes, path.frames_of_words(len(words))
        else:
            if searcher.config.search == "beam":
                symbols = tuple(units.symbols[k - 1] for k in self._search.labels())
                classes = (
                    path.classes if (path := force(log_probs, [(symbols,)], units)) else classes
                )
            frames = _frames_of_spelled_words(classes, units)
        if len(frames) != len(words):  # Such as a word that a stored graph has, but no lexicon.
            bounds = np.linspace(0, len(classes), len(words) + 1)
            frames = [
                np.arange(int(a), max(int(b), int(a) + 1)) for a, b in itertools.pairwise(bounds)
            ]
        return classes, frames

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
        first = max(scores.values(), default=0.0)
        first = scores.pop(text, first)
        others = [Alternative(k, round(min(v - first, 0), 3)) for k, v in scores.items()]
        return [Alternative(text, 0.0), *others][: self._nbest]


def _frames_of_spelled_words(classes: np.ndarray, units: Units) -> list[np.ndarray]:
    texts, frames, is_open = list[str](), list[list[int]](), False
    for frame, (before, k) in enumerate(itertools.pairwise([0, *classes.tolist()])):
        text = units.spellings[k] if k != before else ""
        if text.strip():
            if not is_open or text[0] == " " or not units.spaced:
                texts.append("")
                frames.append([])
            texts[-1] += text
        is_open = text[-1] != " " if text else is_open
        if k and frames and units.spellings[k] != " ":
            frames[-1].append(frame)
    return [np.array(own) for text, own in zip(texts, frames, strict=True) if without_markers(text)]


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
