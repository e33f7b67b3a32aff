"""Turns the network's outputs for one recording into text, as they come."""

import functools
import re

import numpy as np

from tfasr.automata._decoding_graph import DecodingGraph
from tfasr.config import DecodeConfig
from tfasr.decoding._endpoints import EndpointedSearch
from tfasr.decoding._graph_search import GraphSearch
from tfasr.decoding._search import GreedySearch, PrefixSearch, Search
from tfasr.formats._words import in_case, without_markers
from tfasr.inference._network import LogProbs
from tfasr.models._acoustic import AcousticModel


class Transcriber:
    """`config` must name its search, not `auto`. A graph search needs `graph`."""

    def __init__(
        self, model: AcousticModel, config: DecodeConfig, graph: DecodingGraph | None
    ) -> None:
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
            scores = self._model.scaled(self._head, scores, self._config.prior_scale)
            scores[:, 0] = np.logaddexp.reduce(scores[:, self._silent_classes], axis=1)
        self._search.advance(scores, is_silent)

    def text(self) -> str:
        """The text of all frames so far."""
        return self._search.text().rstrip()

    @functools.cached_property
    def _silent_classes(self) -> list[int]:
        """The blank, and the punctuation that the network writes but the graph's words lack."""
        unused = self._graph.unused_punctuation(self._spellings) if self._graph else []
        return [0, *unused]

    def _new_search(self) -> Search:
        if self._graph:
            return GraphSearch(self._graph, self._config)
        if self._config.search == "beam":
            return PrefixSearch(self._config.beam_size)
        return GreedySearch()

    def _spell(self, labels: list[int]) -> str:
        if self._graph:
            words = without_markers(" ".join(self._graph.words[label] for label in labels))
            return in_case(words, upper=self._model.uppercase) + " " * bool(words)
        text = "".join(self._spellings[labels])
        # The edges keep their spaces, since a stretch may begin or end inside a word.
        return re.sub(" +", " ", text.replace(text.strip(), without_markers(text)))


def transcribe(
    model: AcousticModel, log_probs: LogProbs, config: DecodeConfig, graph: DecodingGraph | None
) -> str:
    """The text of a whole recording."""
    transcriber = Transcriber(model, config, graph)
    transcriber.advance(log_probs)
    return transcriber.text()
