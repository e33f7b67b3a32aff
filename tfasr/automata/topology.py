"""How symbols map to a network's classes, and to frames."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfasr._errors import InputError
from tfasr.automata.automata import Automata, concatenate, single
from tfasr.automata.phone_graph import SILENCE, START, PhoneGraph, pronounce, transcript_graph
from tfasr.formats.lexicon import Pronunciation, Pronunciations, as_lexicon


class Expansion(NamedTuple):
    """One automaton, and for each edge the graph node whose frame it consumes (-1 for a blank)."""

    automaton: Automata
    nodes: np.ndarray


@dataclass(frozen=True)
class Topology:
    """The classes of one head. Class 0 is the blank under CTC, and silence in an HMM.

    Attributes:
        symbols: Phones or characters. Symbol `i` has the classes from `1 + i * num_states`.
        kind: `ctc`, or `hmm` for left-to-right states with self-loops.
        num_states: The states of each symbol, and so its least number of frames. 1 under CTC.
    """

    symbols: tuple[str, ...]
    kind: str = "ctc"
    num_states: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "symbols", tuple(self.symbols))
        if self.kind not in ("ctc", "hmm"):
            raise ValueError(f"kind must be ctc or hmm; got {self.kind!r}.")
        if self.num_states < 1 or (self.kind == "ctc" and self.num_states != 1):
            raise ValueError(f"A {self.kind} symbol cannot have {self.num_states} states.")
        if len(set(self.symbols)) < len(self.symbols):
            raise ValueError("symbols must all differ.")

    @property
    def num_classes(self) -> int:
        """The width of the scores that this topology's automata read."""
        return 1 + len(self.symbols) * self.num_states

    def classes(self, symbol: str) -> range:
        """The classes that `symbol` passes through, in order."""
        try:
            return self._classes[symbol]
        except KeyError:
            raise InputError(f"The model has no symbol {symbol!r}.") from None

    @functools.cached_property
    def _classes(self) -> dict[str, range]:
        n = self.num_states
        spoken = {
            symbol: range(1 + i * n, 1 + (i + 1) * n) for i, symbol in enumerate(self.symbols)
        }
        return {SILENCE: range(1), **spoken}


def transcript_automata(
    transcripts: Iterable[str],
    lexicon: Pronunciations,
    topology: Topology,
    *,
    silence_probability: float = 0.5,
) -> Automata:
    """Builds one automaton for each transcript, with all pronunciations of each word.

    Args:
        transcripts: Words with spaces between.
        lexicon: From `tfasr.formats.read_lexicon`.
        topology: The phones, and their states.
        silence_probability: That of silence before, between and after words. HMMs only.
    """
    if not 0 <= silence_probability <= 1:
        raise ValueError(f"silence_probability must be in [0, 1]; got {silence_probability}.")
    words = as_lexicon(lexicon)
    graphs = (graph_for(pronounce(t, words), topology, silence_probability) for t in transcripts)
    return concatenate([expand(graph, topology).automaton for graph in graphs])


def graph_for(
    words: Sequence[Sequence[Pronunciation]], topology: Topology, silence_probability: float = 0.5
) -> PhoneGraph:
    """The graph of a transcript. CTC needs no silence, because the blank covers it."""
    probability = silence_probability if topology.kind == "hmm" else 0
    return transcript_graph(words, silence_probability=probability)


def expand(graph: PhoneGraph, topology: Topology) -> Expansion:
    """Gives each node its states. Moves within a phone cost nothing."""
    ctc = topology.kind == "ctc"
    classes, nodes = [0], [-1]  # What is emitted on entering each state. State 0 is the start.
    first, last = [START], [START]
    for node, phone in enumerate(graph.phones[1:], 1):
        states = topology.classes(phone)
        first.append(len(classes))
        last.append(len(classes) + len(states) - 1)
        classes += [*states, 0] if ctc else states
        nodes += [node, -1] if ctc else [node] * len(states)

    def exits(node: int, next_phone: str | None) -> list[int]:
        if not ctc or node == START:
            return [last[node]]
        blank = last[node] + 1
        return [blank] if graph.phones[node] == next_phone else [last[node], blank]

    entries = set(first)
    moves = [(state, state, 0.0) for state in range(0 if ctc else 1, len(classes))]
    moves += [(state - 1, state, 0.0) for state in range(len(classes)) if state not in entries]
    for source, target, cost in graph.arcs:
        moves += [(state, first[target], cost) for state in exits(source, graph.phones[target])]
    final_costs = np.full(len(classes), np.inf)
    for node, cost in graph.finals.items():
        final_costs[exits(node, None)] = cost

    # The layout has one final state and no final costs, so edges into final states get a copy.
    table = np.array(moves).reshape(-1, 3)
    sources, targets = table[:, :2].T.astype(np.int32)
    ending = np.isfinite(final_costs[targets])
    entered = np.concatenate([targets, targets[ending]])
    edges = [
        np.concatenate([sources, sources[ending]]),
        np.concatenate([targets, np.full(ending.sum(), len(classes))]),
        np.take(classes, entered),
    ]
    costs = np.concatenate([table[:, 2], (table[:, 2] + final_costs[targets])[ending]])
    return Expansion(single(len(classes) + 1, edges, costs), np.take(nodes, entered))
