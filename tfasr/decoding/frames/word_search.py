"""The native beam search for words, through a prefix tree and an n-gram model."""

import ctypes
import threading
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_float, c_int32, c_int64, c_void_p

import numpy as np

from tfasr._errors import InputError
from tfasr.automata.extra_words import ExtendedGraph
from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.decoding._native import call, library

# The layout of `WordArc` in custom_ops/search/lattice.h.
WORD_ARC = np.dtype(
    [("source", "<i4"), ("target", "<i4"), ("entry", "<i4"), ("cost", "<f4"), ("lm", "<f4")]
)
_MOST_WORD_ENDS_PER_FRAME = 8
_LEAST_SCORE = -1e4
_FRAMES_AT_ONCE = 500  # Between calls, Python can notice Ctrl-C.
_NATIVE_GRAPHS: "weakref.WeakKeyDictionary[SearchGraph, int]" = weakref.WeakKeyDictionary()
_NATIVE_GRAPHS_LOCK = threading.Lock()
_MOST_ACTIVE_STATES = 1 << 30


class _GraphArrays(ctypes.Structure):
    _fields_ = (
        ("nodes", c_void_p),
        ("num_nodes", c_int64),
        ("states", c_void_p),
        ("num_states", c_int64),
        ("arcs", c_void_p),
        ("num_arcs", c_int64),
        ("start_state", c_int32),
        ("num_classes", c_int32),
        ("separator", c_int32),
        ("is_ctc", c_int32),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("lm_weight", c_float),
        ("word_penalty", c_float),
        ("beam", c_float),
        ("lattice_beam", c_float),
        ("max_active", c_int32),
    )


class WordSearch:
    """A `Search` whose labels are the graph's entries. It releases the GIL.

    A search belongs to one thread, but any number of searches may share a graph.
    Paths that lose by less than `lattice_beam` are kept in a lattice.
    """

    def __init__(self, graph: SearchGraph, config: DecodeConfig, lattice_beam: float = 0.0) -> None:
        self._graph = graph
        self._lattice_beam = lattice_beam
        self._frames = 0
        beam = config.graph_beam * max(config.lm_weight, 1)
        max_active = min(config.max_active, _MOST_ACTIVE_STATES)
        options = _Options(config.lm_weight, config.word_penalty, beam, lattice_beam, max_active)
        with _NATIVE_GRAPHS_LOCK:
            native_graph = _native_graph(graph)
        self._search = call("NewSearch", native_graph, ctypes.byref(options))
        weakref.finalize(self, library().TfasrDeleteSearch, self._search).atexit = False

    def advance(self, log_probs: np.ndarray) -> None:
        if log_probs.shape[1:] != (self._graph.num_classes,):
            raise InputError(
                f"The graph is for {self._graph.num_classes} classes, but the scores have the "
                f"shape {log_probs.shape}. Copy the model again, or give --lm."
            )
        for start in range(0, len(log_probs), _FRAMES_AT_ONCE):
            part = np.fmax(log_probs[start : start + _FRAMES_AT_ONCE], _LEAST_SCORE)
            part = np.ascontiguousarray(np.minimum(part, -_LEAST_SCORE), np.float32)
            call("Advance", self._search, part.ctypes.data, *part.shape)
        self._frames += len(log_probs)

    def labels(self) -> list[int]:
        return _label_lists(call("Best", self._search))[0]

    def rescored(self, weights: Sequence[tuple[float, float]]) -> list[list[int]]:
        """The best labels in the lattice under each LM weight and word penalty."""
        pairs = np.array(weights, np.float32)
        return _label_lists(call("Rescored", self._search, pairs.ctypes.data, len(pairs)))

    def best(self, count: int) -> list[tuple[list[int], float]]:
        """At most `count` results that differ in their words, each with its log score."""
        costs, words = np.zeros(count), self._graph.first_entries
        address = call("NBest", self._search, words.ctypes.data, count, costs.ctypes.data)
        return list(zip(_label_lists(address), (-costs).tolist(), strict=False))

    def samples(self, count: int, scale: float) -> list[list[int]]:
        """Samples results from the lattice by their scores times `scale`, with a fixed seed."""
        return _label_lists(call("Samples", self._search, scale, count))

    def word_arcs(self) -> np.ndarray:
        """The lattice as `WORD_ARC`s, which `Lattice::WordArcs` describes."""
        count, most_words = c_int64(), _MOST_WORD_ENDS_PER_FRAME * self._frames
        address = call(
            "WordArcs", self._search, self._lattice_beam, most_words, ctypes.byref(count)
        )
        return np.frombuffer(ctypes.string_at(address, count.value * WORD_ARC.itemsize), WORD_ARC)


def _label_lists(address: int) -> list[list[int]]:
    """Reads a native result: its total length, then lists that each end in a negative number."""
    flat = ctypes.cast(address, POINTER(c_int32))
    values = np.ctypeslib.as_array(flat, (flat[0],))[1:]
    return [part[:-1].tolist() for part in np.split(values, np.flatnonzero(values < 0) + 1)[:-1]]


def _native_graph(graph: SearchGraph) -> int:
    """The address of the graph's native form, which is made once. The caller holds the lock."""
    if graph in _NATIVE_GRAPHS:
        return _NATIVE_GRAPHS[graph]
    if isinstance(graph, ExtendedGraph):
        base, extra = _native_graph(graph.base), ctypes.byref(_arrays(graph.extra))
        address = call("ExtendGraph", base, extra, graph.targets.ctypes.data, graph.first_fragment)
    else:
        address = call("NewGraph", ctypes.byref(_arrays(graph)))
    # Other threads may still be searching when the program exits, so nothing is freed then.
    weakref.finalize(graph, library().TfasrDeleteGraph, address).atexit = False
    _NATIVE_GRAPHS[graph] = address
    return address


def _arrays(graph: SearchGraph) -> _GraphArrays:
    return _GraphArrays(
        nodes=graph.nodes.ctypes.data,
        num_nodes=len(graph.nodes) - 1,
        states=graph.states.ctypes.data,
        num_states=len(graph.states) - 1,
        arcs=graph.arcs.ctypes.data,
        num_arcs=len(graph.arcs),
        start_state=graph.start_state,
        num_classes=graph.num_classes,
        separator=graph.separator,
        is_ctc=graph.is_ctc,
    )
