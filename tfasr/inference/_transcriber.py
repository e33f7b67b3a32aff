"""Turns the network's outputs for one recording into text, as they come."""

import functools
import re

import numpy as np

from tfasr.automata._search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding._endpoints import EndpointedSearch
from tfasr.decoding._fst_search import FstSearch
from tfasr.decoding._search import GreedySearch, PrefixSearch, Search
from tfasr.decoding._word_search import WordSearch
from tfasr.formats._words import in_case, is_punctuation, without_markers
from tfasr.inference._graphs import Graph
from tfasr.inference._network import LogProbs
from tfasr.models import SpeechModel


class Transcriber:
    """`config` must name its search, not `auto`. A graph search needs `graph`."""

    def __init__(self, model: SpeechModel, config: DecodeConfig, graph: Graph | None) -> None:
        self._model, self._config = model, config
        self._graph = graph if config.search == "graph" else None
        self._head = config.head if config.head in model.heads else model.main_head
        self._spellings = model.spellings(self._head)
        self._search = EndpointedSearch(self._new_search, self._spell, model.frame_seconds)

    def advance(self, log_probs: LogProbs) -> None:
        """Takes the next frames."""
        scores = log_probs[self._head]
        is_silent = scores.argmax(axis=1) == 0
        if self._graph:
            scores = graph_scores(self._model, self._head, scores, self._config.prior_scale)
        self._search.advance(scores, is_silent)

    def text(self) -> str:
        """The text of all frames so far."""
        return self._search.text().rstrip()

    def _new_search(self) -> Search:
        if isinstance(self._graph, SearchGraph):
            return WordSearch(self._graph, self._config)
        if self._graph:
            return FstSearch(self._graph, self._config)
        if self._config.search == "beam":
            return PrefixSearch(self._config.beam_size)
        return GreedySearch()

    def _spell(self, labels: list[int]) -> str:
        if self._graph:
            space = " " * self._model.heads[self._model.main_head].units.spaced
            words = without_markers(space.join(self._graph.words[label] for label in labels))
            return in_case(words, upper=self._model.uppercase) + space * bool(words)
        text = "".join(self._spellings[labels])
        # The edges keep their spaces, since a stretch may begin or end inside a word.
        return re.sub(" +", " ", text.replace(text.strip(), without_markers(text)))


def head_for_words(model: SpeechModel, uses_lexicon: bool) -> str:
    """A head of phones if there is one and a lexicon serves, or else the main head."""
    by_phones = (k for k, v in model.heads.items() if v.topology and not v.units.writes_words)
    return next(by_phones, model.main_head) if uses_lexicon else model.main_head


def graph_scores(
    model: SpeechModel, head: str, log_probs: np.ndarray, prior_scale: float
) -> np.ndarray:
    """Scaled log-likelihoods. Punctuation may pass for the blank, since a graph's words lack it."""
    scores = model.scaled(head, log_probs, prior_scale)
    if marks := _punctuation_classes(model.heads[head].units.spellings):
        scores[:, 0] = np.logaddexp.reduce(scores[:, (0, *marks)], axis=1)
    return scores


@functools.lru_cache(maxsize=8)
def _punctuation_classes(spellings: tuple[str, ...]) -> list[int]:
    return [k for k, text in enumerate(spellings) if len(text) == 1 and is_punctuation(text)]


def transcribe(
    model: SpeechModel, log_probs: LogProbs, config: DecodeConfig, graph: Graph | None
) -> str:
    """The text of a whole recording."""
    transcriber = Transcriber(model, config, graph)
    transcriber.advance(log_probs)
    return transcriber.text()
