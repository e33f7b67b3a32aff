"""Searches the frames of a transducer head for words, with their times and confidences."""

import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfasr._errors import some_of
from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding.hypothesis import Hypothesis
from tfasr.decoding.hypothesis_words import (
    CONFIDENCE_WEIGHTS,
    confidence_features,
    spelled_words,
    word_confidences,
    word_spans,
)
from tfasr.decoding.pieces import Piece
from tfasr.decoding.transducer import Transducer
from tfasr.decoding.transducer.beam import BeamOptions, TransducerBeamSearch
from tfasr.decoding.transducer.greedy import TransducerGreedySearch
from tfasr.decoding.transducer.hotword_scorer import HotwordScorer, unspellable
from tfasr.decoding.transducer.live import LiveGreedyText
from tfasr.decoding.transducer.ngram_scorer import NgramScorer
from tfasr.decoding.transducer.text_scorer import TextScorer
from tfasr.formats.transcripts.results import Alternative, Transcript, Word
from tfasr.formats.words import fold, without_punctuation
from tfasr.inference.searcher import PauseFinder
from tfasr.model_store.info import ModelInfo
from tfasr.units import Units

_LOG = logging.getLogger(__name__)

# The usual beam is so narrow that clear speech would have no alternatives. In natural logs.
_NBEST_BEAM_WIDTH = 12.0


class _KnownResult(NamedTuple):
    """Stands for a greedy search that has been run on these frames already."""

    result: Hypothesis

    def advance(self, frames: np.ndarray) -> None:
        pass

    def best(self) -> Hypothesis:
        return self.result


_Search = TransducerGreedySearch | TransducerBeamSearch | _KnownResult


class TransducerSearcher:
    """All that the searches of one head share. Threads may use it at the same time.

    Args:
        model: Gives the head's units and the length of a frame.
        transducer: The head's prediction network and joiner.
        config: Its `search` is greedy, beam, or graph for the beam search with a language model.
            Hotwords and n-best lists need the beam search, and get it.
        graph: The language model of a graph search.
        hotwords: Words or phrases to favour.
        calibration: The weights of the confidences; by default those that suit Parakeet.
    """

    def __init__(
        self,
        model: ModelInfo,
        transducer: Transducer,
        config: DecodeConfig,
        graph: SearchGraph | None,
        hotwords: Sequence[str],
        calibration: Sequence[float] | None = None,
    ) -> None:
        self.model = model
        self.config = config
        self.head = config.head if config.head in model.heads else model.main_head
        self.weights: Sequence[float] = calibration or CONFIDENCE_WEIGHTS
        self._transducer = transducer
        units = model.heads[self.head].units
        self.space = " " if units.spaced else ""
        self._spellings = word_spellings(units)
        if not units.spaced:
            hotwords = list(map(_characters_as_words, hotwords))
        self._scorers: list[TextScorer] = []
        self._hotwords: HotwordScorer | None = None
        if graph and config.search == "graph":
            self._scorers.append(NgramScorer(graph, self._spellings, config, hotwords))
        if hotwords:
            if missing := unspellable(hotwords, self._spellings):
                _LOG.warning("The model cannot spell the hotwords %s.", some_of(missing, 10))
            self._hotwords = HotwordScorer(hotwords, self._spellings, config.hotword_weight)
            self._scorers.append(self._hotwords)

    def pause_finder(self) -> PauseFinder:
        """Returns a new pause detector, which runs a greedy search of its own."""
        units = self.model.heads[self.head].units
        return LiveGreedyText(self._transducer, units, self.model.frame_seconds).pauses

    def begin(
        self, *, with_words: bool, nbest: int, first: Piece | None = None
    ) -> "TransducerSegment":
        """Starts the search of one segment. An `nbest` over 1 asks for alternatives."""
        history, greedy = ((), None) if first is None else (first.history or (), first.greedy)
        search: _Search
        if nbest > 1:
            options = BeamOptions(max(self.config.beam_size, 2 * nbest), _NBEST_BEAM_WIDTH)
            search = TransducerBeamSearch(self._transducer, options, self._scorers, history)
        elif self._scorers or self.config.search == "beam":
            options = BeamOptions(self.config.beam_size)
            search = TransducerBeamSearch(self._transducer, options, self._scorers, history)
        elif greedy is None:
            search = TransducerGreedySearch(self._transducer, history)
        else:
            search = _KnownResult(greedy)
        return TransducerSegment(self, search, with_words=with_words, nbest=nbest)

    def text(self, hypothesis: Hypothesis) -> str:
        """What the tokens spell, with single spaces or, if the language has none, without."""
        return self.space.join(self.words(hypothesis))

    def words(self, hypothesis: Hypothesis) -> list[str]:
        """In a language without spaces, each character is a word."""
        return [word.text for word in spelled_words(hypothesis.tokens, self._spellings)]

    def evidence(self, hypothesis: Hypothesis) -> np.ndarray:
        """`[words, 3]`: the features that the confidences of the words of `text` follow from."""
        return confidence_features(spelled_words(hypothesis.tokens, self._spellings), hypothesis)

    def timed_words(self, hypothesis: Hypothesis) -> list[Word]:
        """Returns the words of `text`, with times that count from the first frame."""
        words = spelled_words(hypothesis.tokens, self._spellings)
        spans = self.model.frame_seconds * np.array(word_spans(words, hypothesis))
        gains = self._hotwords.word_gains([w.text for w in words]) if self._hotwords else None
        confidences = word_confidences(words, hypothesis, gains, self.weights).round(3).tolist()
        described = zip(words, spans.round(3).tolist(), confidences, strict=True)
        return [Word(word.text, start, end, chance) for word, (start, end), chance in described]


@functools.lru_cache(maxsize=8)
def word_spellings(units: Units) -> tuple[str, ...]:
    """Returns what each class adds to the text, with a space wherever a word ends."""
    return units.spellings if units.spaced else tuple(map(_characters_as_words, units.spellings))


def _characters_as_words(text: str) -> str:
    """The language model of a language without spaces has characters for its words."""
    return "".join(f"{character} " for character in text if character != " ")


class TransducerSegment:
    """The search between two endpoints."""

    def __init__(
        self,
        searcher: TransducerSearcher,
        search: _Search,
        *,
        with_words: bool,
        nbest: int,
    ) -> None:
        self._searcher = searcher
        self._search = search
        self._with_words = with_words
        self._nbest = nbest

    def advance(self, outputs: np.ndarray) -> None:
        """Takes the encoder's next `[time, width]` frames."""
        self._search.advance(outputs)

    def words(self) -> list[str]:
        """The best words so far."""
        return self._searcher.words(self._search.best())

    def settled_words(self) -> list[str]:
        """Returns the first of `words`, which no later frame can change."""
        return [] if isinstance(self._search, TransducerBeamSearch) else self.words()[:-1]

    def evidence(self) -> tuple[list[str], np.ndarray]:
        """Returns the final words, and the features of their confidences."""
        return self.words(), self._searcher.evidence(self._search.best())

    def transcript(self) -> Transcript:
        """Returns the result, with times that count from the search's first frame."""
        best = self._search.best()
        words = self._searcher.timed_words(best) if self._with_words else []
        return Transcript(self._searcher.text(best), words, self._alternatives())

    def _alternatives(self) -> list[Alternative]:
        """Of texts that differ only in capitals or punctuation, the best stands for all."""
        if self._nbest <= 1:
            return []
        assert isinstance(self._search, TransducerBeamSearch)
        ranked = self._search.ranked()
        best_score = ranked[0][1]
        by_words: dict[str, Alternative] = {}
        for hypothesis, score in ranked:
            text = self._searcher.text(hypothesis)
            alternative = Alternative(text, round(score - best_score, 3))
            by_words.setdefault(fold(without_punctuation(text)), alternative)
        return list(by_words.values())[: self._nbest]
