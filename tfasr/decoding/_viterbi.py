"""The best path through one automaton, by the native Viterbi search."""

import ctypes
from ctypes import c_int64, c_void_p

import numpy as np

from tfasr.automata import Automata
from tfasr.decoding._native import call

_MAX_TRELLIS_CELLS = 1 << 30


class _PackedAutomata(ctypes.Structure):
    _fields_ = (
        ("edges", c_void_p),
        ("weights", c_void_p),
        ("num_edges", c_int64),
        ("start_end_states", c_void_p),
        ("size", c_int64),
    )


def best_path(scores: np.ndarray, automaton: Automata, *, max_active: int = 0) -> np.ndarray | None:
    """The edge that the best path takes at each frame. Of equal edges, the first wins.

    Args:
        scores: `[time, classes]` log scores.
        automaton: A batch of one.
        max_active: The most states that are kept at a frame; 0 keeps all.

    Returns:
        `[time]` positions in the automaton's edges. None if there is no frame or no path, or if a
        score is NaN or +inf.

    Raises:
        InputError: if the automaton is malformed or does not fit the scores.
    """
    scores = np.ascontiguousarray(scores, np.float32)
    edges = np.ascontiguousarray(automaton.edges, np.int32)
    weights = np.ascontiguousarray(automaton.weights, np.float32)
    bounds = np.ascontiguousarray(automaton.start_end_states, np.int32)
    if scores.ndim != 2:
        raise ValueError(f"scores must be [time, classes]; got the shape {scores.shape}.")
    if edges.shape != (4, weights.size) or bounds.shape != (2, 1):
        raise ValueError(
            "One automaton has [4, n] edges, [n] weights and [2, 1] start and end states; got "
            f"{edges.shape}, {weights.shape} and {bounds.shape}."
        )
    if not len(scores):
        return None
    packed = _PackedAutomata(
        edges.ctypes.data, weights.ctypes.data, weights.size, bounds.ctypes.data, 1
    )
    path = np.empty(len(scores), np.int32)
    limits = max_active, _MAX_TRELLIS_CELLS
    call(
        "Viterbi",
        ctypes.byref(packed),
        scores.ctypes.data,
        *scores.shape,
        *limits,
        path.ctypes.data,
    )
    return path if path[0] >= 0 else None
