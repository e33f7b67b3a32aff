"""An encoder in three stages, of which the middle one takes the frames of several signals at once.

The dense layers see all those frames as the rows of one matrix, so their weights are read once.
Attention and convolutions pick each signal's rows by their numbers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfasr.families.chunks import Arrays
from tfasr.litert.graph import Graph, Tensor
from tfasr.litert.runner import Runner
from tfasr.litert.weights import Weights

LEAST_KEYS = 64
_KEY_MULTIPLE = 32  # The width of a matrix product's kernel, so that such padding costs little.
# The number of queries decides in which column a distance's score lies. On Zen 1, XNNPACK adds a
# product's terms in an order that depends on the column, and is the same in every fourth.
_QUERY_MULTIPLE = 4
_HIDDEN_KEY_COST = -1e30


@dataclass(frozen=True)
class Stages:
    """The parts of a family's graph. Each function also takes the sizes and the weights.

    Attributes:
        below: Maps one signal's `[samples]` to `[time, width]`.
        blocks: Maps all signals' `[rows, width]` frames, and their `stack_layout`, to as many.
        above: Maps one signal's rows to the encoder's output.
    """

    below: Callable[[Tensor, Any, Weights], Tensor]
    blocks: Callable[[Tensor, Mapping[str, Tensor], Any, Weights], Tensor]
    above: Callable[[Tensor, Any, Weights], Tensor]


def padded_keys(num_samples: int, block_hop: int) -> int:
    """Returns the number of keys, padding included, that the attention has for such a signal.

    Only signals with the same number are stacked. A softmax adds its terms in an order that depends
    on their number, and int8 would turn that small difference into another rounding.
    """
    most_frames = num_samples // block_hop + 1
    return max(_rounded_up(most_frames, _KEY_MULTIPLE), LEAST_KEYS)


def stack_layout(lengths: Sequence[int], num_keys: int) -> Arrays:
    """Says where signals with so many frames lie among the rows.

    Returns:
        query_rows, key_rows: `[signals, queries]` and `[signals, keys]`, the numbers of each
            signal's rows. The last is repeated as padding.
        is_own_query: `[signals, queries]`, 0 in the padding and otherwise 1.
        key_costs: `[signals, keys]`, which hide the padding.
        own_queries: `[rows]`, where each row lies in the flat `[signals, queries]`.
        distances: `[queries + keys]`, from `queries` down to `1 - keys`.
    """
    counts, num_queries = np.array(lengths)[:, None], _rounded_up(max(lengths), _QUERY_MULTIPLE)
    first_rows, frames = np.cumsum(counts, axis=0) - counts, np.arange(num_keys)
    rows, is_own = first_rows + np.minimum(frames, counts - 1), frames < counts
    return {
        "query_rows": rows[:, :num_queries].astype(np.int32),
        "key_rows": rows.astype(np.int32),
        "is_own_query": is_own[:, :num_queries].astype(np.float32),
        "key_costs": np.where(is_own, 0, _HIDDEN_KEY_COST).astype(np.float32),
        "own_queries": np.flatnonzero(is_own[:, :num_queries]).astype(np.int32),
        "distances": np.arange(num_queries, -num_keys, -1, dtype=np.int32),
    }


def layout_inputs(graph: Graph) -> dict[str, Tensor]:
    """Adds the arrays of `stack_layout` to a graph as its inputs, with an example of one row."""
    return {
        name: graph.input(name, [-1] * values.ndim, values.shape, values.dtype.name)
        for name, values in stack_layout([1], LEAST_KEYS).items()
    }


def run_stages(runner: Runner, signals: Sequence[np.ndarray], block_hop: int) -> list[Arrays]:
    """Runs signals with the same `padded_keys` through the three signatures of a LiteRT file.

    Returns:
        For each signal, the outputs of `above`, and its own rows of the outputs of `blocks`.
    """
    parts = [runner.run("below", signal=signal)["rows"] for signal in signals]
    lengths = [len(part) for part in parts]
    layout = stack_layout(lengths, padded_keys(len(signals[0]), block_hop))
    stacked = runner.run("blocks", stacked_rows=np.concatenate(parts), **layout)
    results = []
    for end, length in zip(np.cumsum(lengths), lengths, strict=True):
        own = {name: rows[end - length : end] for name, rows in stacked.items()}
        results.append(own | runner.run("above", rows=own["rows"]))
    return results


def _rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple
