"""Aligns a hypothesis with a reference as sclite does: with its costs, ties and alternatives."""

import functools
import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from tfasr._errors import InputError

Words = tuple[str, ...]
Slot = tuple[Words, ...]  # The alternatives at one place of a reference.
Pair = tuple[str, str]  # A reference word and a hypothesis word; "" is a gap.

_GAP, _SUBSTITUTION, _NOTHING = 3 << 8, 4 << 8, 1  # The last is for the alternative `@`.
_OUTSIDE = 1 << 30  # The cost of a cell that is not computed.
_SLOTS_IN_A_BLOCK = 256
_MOST_ALTERNATIVES = 1000
_ALTERNATION = re.compile(r"\{[^{}]*/.*\}")


def parse_alternatives(text: str) -> list[Slot]:
    """Reads sclite's `{ um / uh / @ }`, in which `@` is nothing. Each other word is a slot."""
    if not _ALTERNATION.search(text):
        return [((word,),) for word in text.split()]
    # For each open brace, its alternatives so far, each of them a list of slots.
    levels: list[list[list[Slot]]] = [[[]]]
    for piece in re.findall(r"[{}]|[^\s{}]+", text):
        for token in re.findall("/|[^/]+", piece) if levels[1:] else [piece]:
            if token == "{":
                levels.append([[]])
            elif token == "}" and levels[1:]:
                slot = _flattened(levels.pop(), text)
                levels[-1][-1].append(slot)
            elif token == "/" and levels[1:]:
                levels[-1].append([])
            elif token != "@":
                levels[-1][-1].append(((token,),))
    if levels[1:]:
        raise InputError(f"A `{{` is not closed in `{text[:80]}`. Write `{{ one / other }}`.")
    return levels[0][0]


def first_choice(slots: Sequence[Slot]) -> list[str]:
    """The words of each slot's first alternative."""
    return [word for slot in slots for word in slot[0]]


def best_choice(slots: Sequence[Slot], other_words: Sequence[str]) -> list[str]:
    """Returns the words of those alternatives that fit `other_words` best."""
    if not any(slot[1:] for slot in slots):
        return first_choice(slots)
    return [word for word, _ in align(slots, other_words) if word]


def align(reference: Sequence[Slot], hypothesis: Sequence[str]) -> list[Pair]:
    """The cheapest alignment.

    Only a band that must hold it is computed. One row of costs is kept for each block of slots, and
    the way back computes each block again, so memory stays small for a whole book.
    """
    numbers = {word: number for number, word in enumerate(hypothesis)}
    word_ids = np.array([-2, *map(numbers.get, hypothesis)], np.int32)  # One for each column.
    blocks: list[tuple[Sequence[Slot], _Row]] = []
    row = _Row(0, _GAP * np.arange(len(word_ids), dtype=np.int32))
    for slots, first, end in _blocks(reference, hypothesis):
        if blocks:
            row = _Block(*blocks[-1], word_ids, numbers).last_row()
        blocks.append((slots, row.cut(first, end)))
    pairs: list[Pair] = []
    column = len(hypothesis)
    for slots, start in reversed(blocks):
        block = _Block(slots, start.cut(start.first, column + 1), word_ids, numbers)
        column = block.trace_back(hypothesis, pairs)
    return [("", word) for word in hypothesis[:column]] + pairs[::-1]


def _flattened(alternatives: list[list[Slot]], text: str) -> Slot:
    every = (sum(parts, ()) for slots in alternatives for parts in itertools.product(*slots))
    if len(slot := tuple(itertools.islice(every, _MOST_ALTERNATIVES + 1))) > _MOST_ALTERNATIVES:
        raise InputError(f"`{text[:80]}` has over {_MOST_ALTERNATIVES} alternatives at one place.")
    return slot


def _blocks(
    reference: Sequence[Slot], hypothesis: Sequence[str]
) -> Iterator[tuple[Sequence[Slot], int, int]]:
    """Each block, with the columns that an alignment as cheap as Levenshtein's can reach in it."""
    gaps = _SUBSTITUTION * Levenshtein.distance(first_choice(reference), hypothesis) // _GAP
    least, most = (
        [0, *itertools.accumulate(pick(map(len, slot)) for slot in reference)]
        for pick in (min, max)
    )
    deletions = (gaps + most[-1] - len(hypothesis)) // 2 + 1
    insertions = (gaps + len(hypothesis) - least[-1]) // 2 + 1
    for start in range(0, len(reference), _SLOTS_IN_A_BLOCK):
        slots = reference[start : start + _SLOTS_IN_A_BLOCK]
        end = min(most[start + len(slots)] + insertions, len(hypothesis)) + 1
        yield slots, min(max(least[start] - deletions, 0), end - 1), end


class _Row:
    """The costs of the columns from `first` on. Column j has consumed j hypothesis words."""

    def __init__(self, first: int, costs: np.ndarray) -> None:
        self.first, self.costs = first, costs

    def cut(self, first: int, end: int) -> "_Row":
        kept = self.costs[first - self.first : end - self.first]
        return _Row(first, np.pad(kept, (0, end - first - len(kept)), constant_values=_OUTSIDE))


class _Block:
    """Some slots, over the columns of the row before them."""

    def __init__(
        self, slots: Sequence[Slot], start: _Row, word_ids: np.ndarray, numbers: dict[str, int]
    ) -> None:
        self._slots, self._start, self._numbers = slots, start, numbers
        self._word_ids = word_ids[start.first + 1 : start.first + len(start.costs)]
        self._insertions = _GAP * np.arange(len(start.costs), dtype=np.int32)

    def last_row(self) -> _Row:
        """The costs after the last slot."""
        (chains,) = deque(self._forward(), maxlen=1)
        return _Row(self._start.first, functools.reduce(np.minimum, (rows[-1] for rows in chains)))

    def trace_back(self, hypothesis: Sequence[str], pairs: list[Pair]) -> int:
        """Appends the pairs from the last column backwards, and returns the column reached."""
        first, j = self._start.first, len(self._start.costs) - 1
        for slot, chains in reversed(list(zip(self._slots, self._forward(), strict=True))):
            words, rows = min(zip(slot, chains, strict=True), key=lambda pair: pair[1][-1][j])
            i = len(words)
            while i:
                said, found = words[i - 1], hypothesis[first + j - 1] if j else ""
                if j and rows[i][j] == rows[i - 1][j - 1] + _SUBSTITUTION * (said != found):
                    pairs.append((said, found))
                elif j and rows[i][j] == rows[i][j - 1] + _GAP:
                    pairs.append(("", found))
                else:
                    pairs.append((said, ""))
                i, j = i - bool(pairs[-1][0]), j - bool(pairs[-1][1])
        return first + j

    def _forward(self) -> Iterator[list[list[np.ndarray]]]:
        """For each slot and each of its alternatives, the rows before and after each word."""
        row = self._start.costs
        for slot in self._slots:
            chains = [
                list(
                    itertools.accumulate(
                        words, self._next, initial=row if words else row + _NOTHING
                    )
                )
                for words in slot
            ]
            yield chains
            row = functools.reduce(np.minimum, (rows[-1] for rows in chains))

    def _next(self, row: np.ndarray, word: str) -> np.ndarray:
        costs, paired = row + _GAP, row[:-1] + _SUBSTITUTION
        paired[np.flatnonzero(self._word_ids == self._numbers.get(word, -1))] -= _SUBSTITUTION
        np.minimum(costs[1:], paired, out=costs[1:])
        return np.minimum.accumulate(costs - self._insertions) + self._insertions
