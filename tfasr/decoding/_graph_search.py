"""Viterbi beam search through a decoding graph."""

import kaldi_decoder
import kaldifst
import numpy as np

from tfasr.automata._decoding_graph import DecodingGraph
from tfasr.automata._grammar import FIRST_WORD
from tfasr.config import DecodeConfig

_FRAMES_AT_ONCE = 2000
_LEAST_SCORE = -1e4


class GraphSearch:
    """A `Search` whose labels are positions in the graph's words."""

    def __init__(self, graph: DecodingGraph, config: DecodeConfig) -> None:
        options = kaldi_decoder.FasterDecoderOptions(
            beam=config.graph_beam / min(config.lm_weight, 1),
            max_active=config.max_active,
            min_active=200,
        )
        self._graph, self._config, self._frames = graph, config, 0
        self._decoder = kaldi_decoder.FasterDecoder(graph.fst, options)
        self._decoder.init_decoding()

    def advance(self, log_probs: np.ndarray) -> None:
        for start in range(0, len(log_probs), _FRAMES_AT_ONCE):
            part = np.maximum(log_probs[start : start + _FRAMES_AT_ONCE], _LEAST_SCORE)
            columns = np.hstack([part, part - self._config.word_penalty]) / self._config.lm_weight
            columns = columns.astype(np.float32)
            self._decoder.advance_decoding(kaldi_decoder.DecodableCtc(columns, self._frames))
            self._frames += len(part)

    def labels(self) -> list[int]:
        found, path = self._decoder.get_best_path()
        labels = kaldifst.get_linear_symbol_sequence(path)[2] if found else []
        return [label - FIRST_WORD for label in labels]


def graph_search(graph: DecodingGraph, scores: np.ndarray, config: DecodeConfig) -> list[str]:
    """The best words for `[time, classes]` log scores."""
    search = GraphSearch(graph, config)
    search.advance(scores)
    return [graph.words[label] for label in search.labels()]
