"""The `text` of a SavedModel: a search of one head's outputs, and the spelling of its result."""

import logging
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfasr._storage import PathLike
from tfasr.automata.extra_words import ExtendedGraph
from tfasr.automata.search_graph import SearchGraph
from tfasr.export._fst_search import PlainFstSearch
from tfasr.export._heads import exported_head, spelled
from tfasr.export._word_search import PlainWordSearch
from tfasr.export._word_tables import first_fragment
from tfasr.formats.words import is_punctuation
from tfasr.inference.frame_searcher import FrameSearcher
from tfasr.inference.hotwords import extended
from tfasr.model_store.graphs import GraphStore, read_decoder
from tfasr.model_store.info import HeadInfo
from tfasr.models import SpeechModel

_LOG = logging.getLogger(__name__)


class Transcriber(Protocol):
    """Maps the heads' padded outputs and their lengths to `[batch]` texts.

    Attributes:
        tables: The tensors that it reads, apart from the model's weights.
    """

    tables: Sequence[Any]

    def __call__(self, outputs: dict[str, tf.Tensor], lengths: tf.Tensor) -> tf.Tensor:
        """`outputs` has what each head's `for_search` gives."""


def stored_transcriber(directory: PathLike, model: SpeechModel) -> Transcriber:
    """The graph search that is stored with a CTC or HMM head, or else the greedy search."""
    info, decoder = model.info(), read_decoder(directory)
    config, name = decoder.config, decoder.config.head
    has_graph = config.search == "graph" and name in decoder.graphs
    if not (has_graph and exported_head(model, name).has_graph_search):
        return GreedyTranscriber(model)
    if config.neural_lm_share:
        _LOG.warning("The export searches without the neural language model. A bundle keeps it.")
    units = info.heads[name].units
    graph = extended(GraphStore(directory).load(name, units, info.lexicon), units, config)
    return GraphTranscriber(FrameSearcher(info, config, graph))


class GreedyTranscriber:
    """The main head's best class at each step."""

    tables: Sequence[Any] = ()

    def __init__(self, model: SpeechModel) -> None:
        self._name = model.main_head
        self._head = exported_head(model, self._name)

    def __call__(self, outputs: dict[str, tf.Tensor], lengths: tf.Tensor) -> tf.Tensor:
        return _single_spaced(self._head.greedy_text(outputs[self._name], lengths))


class GraphTranscriber:
    """Gives the words of a `FrameSearcher` that has a graph."""

    def __init__(self, searcher: FrameSearcher) -> None:
        graph, config = searcher.graph, searcher.config
        assert graph
        self._search: PlainWordSearch | PlainFstSearch
        if isinstance(graph, SearchGraph):
            self._search = PlainWordSearch(graph, config)
        else:
            self._search = PlainFstSearch(graph, config)
        self._searcher = searcher
        self._spellings = tf.constant(_entry_spellings(searcher), tf.string)
        self.tables: Sequence[Any] = [*self._search.tables, self._spellings]

    def __call__(self, outputs: dict[str, tf.Tensor], lengths: tf.Tensor) -> tf.Tensor:
        searcher = self._searcher
        head, prior_scale = searcher.model.heads[searcher.head], searcher.config.prior_scale
        scores = _graph_scores(head, outputs[searcher.head], prior_scale)

        def text_of(row: tf.Tensor) -> tf.Tensor:
            return spelled(self._search(scores[row, : lengths[row]]), self._spellings)

        with tf.device("CPU:0"):  # The search is hundreds of small ops for each frame.
            rows = tf.range(tf.size(lengths))
            texts = tf.map_fn(text_of, rows, fn_output_signature=tf.TensorSpec([], tf.string))
        return _single_spaced(texts)


def _entry_spellings(searcher: FrameSearcher) -> list[str]:
    """What each label of the graph adds to the text, with the space before a word."""
    graph, space = searcher.graph, searcher.space
    assert graph
    num_words = num_entries = len(graph.words)
    if isinstance(graph, ExtendedGraph):
        num_words, num_entries = first_fragment(graph), num_entries + len(graph.extra.words)
    texts = [space.join(searcher.words([entry])) for entry in range(num_entries)]
    return [space + text for text in texts[:num_words]] + texts[num_words:]


def _graph_scores(head: HeadInfo, log_probs: tf.Tensor, prior_scale: float) -> tf.Tensor:
    """The twin of `frame_searcher.graph_scores`, for `[batch, time, classes]`."""
    scores, spellings = log_probs - prior_scale * head.log_prior, head.units.spellings
    characters = ((k, text) for k, text in enumerate(spellings) if len(text) == 1 and text != "'")
    if marks := [k for k, text in characters if is_punctuation(text)]:
        scores = _pooled(scores, [0, *marks], into=[0])
    spaces = [label for label, text in enumerate(spellings) if text == " "]
    return _pooled(scores, spaces, into=spaces) if len(spaces) > 1 else scores


def _pooled(scores: tf.Tensor, classes: list[int], into: list[int]) -> tf.Tensor:
    total = tf.reduce_logsumexp(tf.gather(scores, classes, axis=2), axis=2, keepdims=True)
    return tf.where(np.isin(np.arange(scores.shape[2]), into), total, scores)


def _single_spaced(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.strip(tf.strings.regex_replace(texts, " +", " "))
