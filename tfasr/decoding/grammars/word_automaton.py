"""The automaton of the word strings that a grammar allows."""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tfasr._errors import InputError
from tfasr.formats.jsgf import (
    MOST_LEVELS,
    UNKNOWN,
    Choice,
    Expansion,
    Phrase,
    Reference,
    Repetition,
    Series,
)
from tfasr.formats.words import bare

MOST_PARTS = 200_000  # Words, brackets and rules, once each use of a rule is written out.

_START, _END = 0, 1
_CACHED_ARCS = 2_000_000

# The nodes that some words lead to, each with its cost above that of the cheapest.
State = frozenset[tuple[int, float]]


class Options(NamedTuple):
    """What may follow in a state. Costs are in natural logs.

    Attributes:
        words: For each word, and for `UNKNOWN`, the nodes that it leads to with their costs.
        final_cost: That of ending here. It is infinite if the grammar does not allow that.
    """

    words: Mapping[str, list[tuple[int, float]]]
    final_cost: float


class WordAutomaton:
    """A weighted automaton, which is made deterministic only as far as a search walks it.

    An alternative costs the log of how much less it weighs than the heaviest one beside it.
    Threads may share an automaton.

    Args:
        top: What may be said.
        rules: The expansions that `top` refers to.
        name: That of the grammar, for messages.

    Attributes:
        places: For each word, the file and line that first has it.
        cache_size: How many states a cache may hold, if it keeps something for each of their arcs.
    """

    start: State = frozenset([(_START, 0.0)])

    def __init__(self, top: Expansion, rules: Mapping[str, Expansion], name: str) -> None:
        builder = _Builder(rules, name)
        builder.connect(top, _START, _END, 0)
        self._arcs = _without_dead_ends(builder.arcs) if builder.may_not_end else builder.arcs
        used = {word for arcs in self._arcs for word, _, _ in arcs}
        if not used - {""}:
            raise InputError(f"{name} allows no word.")
        self.places = {word: where for word, where in builder.places.items() if word in used}
        self.cache_size = min(max(_CACHED_ARCS // builder.size, 32), 4096)
        self.options = functools.lru_cache(self.cache_size)(self._options)

    def after(self, state: State, word: str) -> tuple[State, float]:
        """Returns the state after one of the words of `options`, and that word's cost."""
        costs: dict[int, float] = {}
        for node, cost in self.options(state).words[word]:
            costs[node] = min(cost, costs.get(node, math.inf))
        least = min(costs.values())
        return frozenset((node, round(cost - least, 3)) for node, cost in costs.items()), least

    def _options(self, state: State) -> Options:
        """Follows the arcs without a word, by Dijkstra's algorithm."""
        words = defaultdict(list)
        reached: dict[int, float] = {}
        queue = sorted((cost, node) for node, cost in state)
        while queue:
            cost, node = heapq.heappop(queue)
            if node in reached:
                continue
            reached[node] = cost
            for word, target, arc_cost in self._arcs[node]:
                if word:
                    words[word].append((target, cost + arc_cost))
                else:
                    heapq.heappush(queue, (cost + arc_cost, target))
        return Options(dict(words), reached.get(_END, math.inf))


_Arcs = list[list[tuple[str, int, float]]]  # By node: the word, if any, the target and the cost.


class _Builder:
    """Thompson's construction. Each use of a rule gets nodes of its own.

    Attributes:
        may_not_end: Whether it has met recursion or `<VOID>`, which can leave dead ends.
    """

    def __init__(self, rules: Mapping[str, Expansion], name: str) -> None:
        self.arcs: _Arcs = [[], []]
        self.places: dict[str, str] = {}
        self.size = 0
        self.may_not_end = False
        self._rules = rules
        self._where = name
        self._open_rules: dict[str, tuple[int, int]] = {}  # The first and last node of each.

    def connect(self, part: Expansion, source: int, target: int, level: int) -> None:
        """Adds paths that say `part`. They never return to `source`, or go on from `target`."""
        self.size += max(len(part.words), 1) if isinstance(part, Phrase) else 1
        if isinstance(part, Phrase | Reference):
            self._where = part.where or self._where
        self._check_limits(level)
        match part:
            case Phrase():
                self._connect_phrase(part, source, target)
            case Reference():
                self._connect_rule(part, source, target, level)
            case Series(parts):
                nodes = [source, *(self._new_node() for _ in parts[1:]), target]
                for number, own in enumerate(parts):
                    self.connect(own, nodes[number], nodes[number + 1], level + 1)
            case Choice(alternatives):
                self.may_not_end |= not alternatives
                heaviest = max((weight for _, weight in alternatives), default=0.0)
                for own, weight in alternatives:
                    if weight == heaviest:
                        self.connect(own, source, target, level + 1)
                    elif weight:
                        first = self._node_after(source, math.log(heaviest) - math.log(weight))
                        self.connect(own, first, target, level + 1)
            case Repetition(own):
                first, last = self._node_after(source), self._new_node()
                self.connect(own, first, last, level + 1)
                self.arcs[last] += [("", first, 0.0), ("", target, 0.0)]

    def _connect_phrase(self, phrase: Phrase, source: int, target: int) -> None:
        words = [word for word in phrase.words if word.isalnum() or bare(word)] or [""]
        for number, word in enumerate(words, 1):
            after = target if number == len(words) else self._new_node()
            if word.lower() == UNKNOWN:
                word = UNKNOWN
                self.arcs[source].append(("", after, 0.0))
            elif word:
                self.places.setdefault(word, phrase.where)
            self.arcs[source].append((word, after, 0.0))
            source = after

    def _connect_rule(self, rule: Reference, source: int, target: int, level: int) -> None:
        if rule.name in self._open_rules:
            first, last = self._open_rules[rule.name]
            if target != last:
                raise InputError(
                    f"{rule.where}: <{rule.name[:60]}> refers to itself before its end. Only "
                    "right recursion is allowed. Use `+` or `*` to repeat something."
                )
            self.arcs[source].append(("", first, 0.0))
            self.may_not_end = True
            return
        first = self._node_after(source)
        self._open_rules[rule.name] = first, target
        self.connect(self._rules[rule.name], first, target, level + 1)
        del self._open_rules[rule.name]

    def _check_limits(self, level: int) -> None:
        if self.size > MOST_PARTS:
            raise InputError(
                f"{self._where}: the grammar has over {MOST_PARTS:,} words and brackets, once "
                "each use of a rule is written out."
            )
        if level > MOST_LEVELS:
            raise InputError(
                f"{self._where}: rules, alternatives, sequences and repetitions may be nested at "
                f"most {MOST_LEVELS} deep."
            )

    def _new_node(self) -> int:
        self.arcs.append([])
        return len(self.arcs) - 1

    def _node_after(self, source: int, cost: float = 0.0) -> int:
        node = self._new_node()
        self.arcs[source].append(("", node, cost))
        return node


def _without_dead_ends(arcs: _Arcs) -> _Arcs:
    """Keeps the arcs that lie on some path from the start to the end."""
    sources: list[list[int]] = [[] for _ in arcs]
    for source, own in enumerate(arcs):
        for _, target, _ in own:
            sources[target].append(source)
    targets = [[target for _, target, _ in own] for own in arcs]
    useful = _reachable(targets, _START) & _reachable(sources, _END)
    return [
        [arc for arc in own if arc[1] in useful] if node in useful else []
        for node, own in enumerate(arcs)
    ]


def _reachable(neighbours: list[list[int]], first: int) -> set[int]:
    found, waiting = {first}, [first]
    while waiting:
        for node in neighbours[waiting.pop()]:
            if node not in found:
                found.add(node)
                waiting.append(node)
    return found
