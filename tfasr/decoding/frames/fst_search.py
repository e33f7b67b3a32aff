"""The search through graphs of format version 1, which are composed OpenFst transducers (TLG).

Input label `1 + k` reads class `k`, and `1 + classes + k` does so on the first frame of a word,
where the word penalty is added.
"""

import tempfile
from typing import Any, NamedTuple

import numpy as np

from tfasr._errors import InputError
from tfasr.config import DecodeConfig

FIRST_WORD = 4  # The output label of `words[0]`.
MIN_ACTIVE = 200  # The beam widens to keep so many states.
_FRAMES_AT_ONCE = 2000
_LEAST_SCORE = -1e4


class FstGraph(NamedTuple):
    """A finite-state transducer, and the words of its output labels."""

    fst: Any  # A `kaldifst.StdFst`.
    words: list[str]

    def spell(self, labels: list[int]) -> list[str]:
        """The words of a search's result."""
        return [self.words[label] for label in labels]


def require_libraries(path: str) -> None:
    """Raises unless kaldi-decoder and kaldifst are installed. The small install lacks them."""
    try:
        import kaldi_decoder  # noqa: F401
        import kaldifst  # noqa: F401
    except ImportError:
        raise InputError(
            f"{path} is a graph of format version 1, which needs two more packages. Run "
            "`pip install kaldi-decoder kaldifst`, or give --lm to build a new graph."
        ) from None


def decode_fst_graph(content: bytes, words: list[str]) -> FstGraph:
    """Makes a graph from the bytes of an OpenFst file and the words of its output labels."""
    import kaldifst

    with tempfile.NamedTemporaryFile() as file:  # OpenFst reads only local files.
        file.write(content)
        file.flush()
        return FstGraph(kaldifst.StdFst.read(file.name), words)


class FstSearch:
    """A `Search` whose labels are positions in the graph's words."""

    def __init__(self, graph: FstGraph, config: DecodeConfig) -> None:
        import kaldi_decoder

        options = kaldi_decoder.FasterDecoderOptions(
            beam=config.graph_beam / min(config.lm_weight, 1),
            max_active=config.max_active,
            min_active=MIN_ACTIVE,
        )
        self._graph = graph
        self._config = config
        self._frames = 0
        self._decoder = kaldi_decoder.FasterDecoder(graph.fst, options)
        self._decoder.init_decoding()

    def advance(self, log_probs: np.ndarray) -> None:
        import kaldi_decoder

        for start in range(0, len(log_probs), _FRAMES_AT_ONCE):
            part = np.maximum(log_probs[start : start + _FRAMES_AT_ONCE], _LEAST_SCORE)
            columns = np.hstack([part, part - self._config.word_penalty]) / self._config.lm_weight
            columns = columns.astype(np.float32)
            self._decoder.advance_decoding(kaldi_decoder.DecodableCtc(columns, self._frames))
            self._frames += len(part)

    def labels(self) -> list[int]:
        import kaldifst

        found, path = self._decoder.get_best_path()
        labels = kaldifst.get_linear_symbol_sequence(path)[2] if found else []
        return [label - FIRST_WORD for label in labels]
