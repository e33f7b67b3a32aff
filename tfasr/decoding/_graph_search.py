"""Viterbi beam search through a decoding graph."""

import kaldi_decoder
import kaldifst
import numpy as np

from tfasr.automata._decoding_graph import DecodingGraph
from tfasr.automata._grammar import FIRST_WORD
from tfasr.config import DecodeConfig

_FRAMES_AT_ONCE = 2000
_LEAST_SCORE = -1e4


def graph_search(graph: DecodingGraph, scores: np.ndarray, config: DecodeConfig) -> list[str]:
    """The best words for `[time, classes]` log scores."""
    options = kaldi_decoder.FasterDecoderOptions(
        beam=config.graph_beam / min(config.lm_weight, 1),
        max_active=config.max_active,
        min_active=200,
    )
    decoder = kaldi_decoder.FasterDecoder(graph.fst, options)
    decoder.init_decoding()
    for start in range(0, len(scores), _FRAMES_AT_ONCE):
        part = np.maximum(scores[start : start + _FRAMES_AT_ONCE], _LEAST_SCORE)
        columns = np.hstack([part, part - config.word_penalty]) / config.lm_weight
        decoder.advance_decoding(kaldi_decoder.DecodableCtc(columns.astype(np.float32), start))
    found, path = decoder.get_best_path()
    labels = kaldifst.get_linear_symbol_sequence(path)[2] if found else []
    return [graph.words[label - FIRST_WORD] for label in labels]
