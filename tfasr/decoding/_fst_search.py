"""The search through graphs of format version 1, which are composed OpenFst transducers (TLG).

Input label `1 + k` reads class `k`, and `1 + classes + k` does so on the first frame of a word,
where the word penalty is added.
"""

from typing import NamedTuple

import kaldi_decoder
import kaldifst
import numpy as np

from tfasr.config import DecodeConfig

_FIRST_WORD = 4  # The output label of `words[0]`.
_FRAMES_AT_ONCE = 2000
_LEAST_SCORE = -1e4


class FstGraph(NamedTuple):
    """A transducer, and the words of its output labels."""

    fst: kaldifst.StdFst
    words: list[str]

    def spell(self, labels: list[int]) -> list[str]:
        """The words of a search's result."""
        return [self.words[label] for label in labels]


class FstSearch:
    """A `Search` whose labels are positions in the graph's words."""

    def __init__(self, graph: FstGraph, config: DecodeConfig) -> None:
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
        return [label - _FIRST_WORD for label in labels]
