"""The graph from a network's classes to words: T composed with the determinised L and G.

Input label `1 + k` reads class `k`. The first frame of a word has the label `1 + classes + k`
instead, so a decoder can add a word penalty to its scores, and the graph need not change with it.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import kaldifst

from tfasr.automata._grammar import BACKOFF, FIRST_WORD, grammar
from tfasr.automata._topology import Topology
from tfasr.formats._arpa import Ngram
from tfasr.formats._lexicon import Pronunciation, Pronunciations, as_lexicon
from tfasr.formats._words import Alphabet, is_punctuation


@dataclass(frozen=True)
class DecodingGraph:
    """A TLG graph. Output label `FIRST_WORD + i` is `words[i]`."""

    fst: kaldifst.StdFst
    words: list[str]

    def unused_punctuation(self, spellings: Iterable[str]) -> list[int]:
        """The classes that spell a punctuation mark which is in none of the words."""
        marks = (
            (k, text) for k, text in enumerate(spellings) if len(text) == 1 and is_punctuation(text)
        )
        return [k for k, mark in marks if mark not in self._characters]

    @functools.cached_property
    def _characters(self) -> set[str]:
        return set("".join(self.words))


def decoding_graph(
    topology: Topology, ngrams: Iterable[Ngram], lexicon: Pronunciations | None
) -> DecodingGraph:
    """Builds the graph. Without a lexicon, words are spelled in the topology's characters."""
    positions = {symbol: position for position, symbol in enumerate(topology.symbols)}
    if lexicon is None:  # A corpus of single words has no space; the graph then reads one word.
        positions.setdefault(" ", len(positions))
    alphabet, entries = Alphabet(topology.symbols), as_lexicon(lexicon or {})

    @functools.cache
    def pronounce(word: str) -> list[Pronunciation]:
        if lexicon is None:
            variants = [(*letters, " ")] if (letters := alphabet.spell(word)) else []
        else:
            variants = list(entries.get(entries.find(word) or "", ()))
        return [variant for variant in variants if all(map(positions.__contains__, variant))]

    language, words = grammar(ngrams, lambda word: bool(pronounce(word)))
    # Symbol i is token 1 + 2i within a word and 2 + 2i at its start. Disambiguators follow.
    first_mark = 3 + 2 * len(topology.symbols)
    spelling, marks = _lexicon_fst(
        words, lambda w: [_tokens(variant, positions) for variant in pronounce(w)], first_mark
    )
    combined = kaldifst.compose(spelling, language)
    del spelling, language
    kaldifst.determinize_star(combined)
    kaldifst.minimize_encoded(combined)
    kaldifst.arcsort(combined, "ilabel")
    space = 1 + 2 * positions[" "] if lexicon is None else None
    frames = _topology_fst(topology, range(first_mark, first_mark + marks), space)
    return DecodingGraph(kaldifst.StdConstFst(kaldifst.compose(frames, combined)), words)


def _tokens(symbols: Pronunciation, positions: dict[str, int]) -> tuple[int, ...]:
    return tuple(1 + 2 * positions[symbol] + (i == 0) for i, symbol in enumerate(symbols))


def _lexicon_fst(
    words: list[str], spell: Callable[[str], list[tuple[int, ...]]], first_mark: int
) -> tuple[kaldifst.StdVectorFst, int]:
    """L, and its number of disambiguators. They end homophones and prefixes of other words."""
    entries = [(label, t) for label, word in enumerate(words, FIRST_WORD) for t in spell(word)]
    uses = Counter(tokens for _, tokens in entries)
    prefixes = {tokens[:end] for tokens in uses for end in range(1, len(tokens))}
    lines, states, marks = [f"0 0 {first_mark} {BACKOFF}"], 0, Counter[tuple[int, ...]]()
    for label, tokens in entries:
        path = tokens
        if uses[tokens] > 1 or tokens in prefixes:
            marks[tokens] += 1
            path = (*tokens, first_mark + marks[tokens])
        stops = [0, *range(states + 1, states + len(path)), 0]
        states += len(path) - 1
        for i, token in enumerate(path):
            lines.append(f"{stops[i]} {stops[i + 1]} {token} {0 if i else label}")
    return _compiled([*lines, "0"]), 1 + max(marks.values(), default=0)


def _topology_fst(topology: Topology, marks: range, space: int | None) -> kaldifst.StdVectorFst:
    """T. Its states are the classes. The space that ends the last word takes no frame."""
    ctc, classes = topology.kind == "ctc", topology.num_classes
    spans = [topology.classes(symbol) for symbol in topology.symbols]
    lines = [f"{k} {k} {1 + k} 0" for k in range(classes)]
    lines += [f"{k - 1} {k} {1 + k} 0" for span in spans for k in span[1:]]
    for source in (0, *(span[-1] for span in spans)):
        lines += [f"{source} 0 1 0"] if source else []
        lines += [f"{source} {source} 0 {mark}" for mark in marks]
        lines += [str(source), *([f"{source} {classes} 0 {space}"] if space else [])]
        for i, (target, *_) in enumerate(spans):
            if not (ctc and target == source):  # CTC needs a blank between equal symbols.
                lines.append(f"{source} {target} {1 + classes + target} {2 + 2 * i}")
                if ctc or source:  # An HMM's silence lies only between words.
                    lines.append(f"{source} {target} {1 + target} {1 + 2 * i}")
    lines += [*(f"{classes} {classes} 0 {mark}" for mark in marks), str(classes)]
    return _compiled(lines)


def _compiled(lines: list[str]) -> kaldifst.StdVectorFst:
    fst = kaldifst.compile("\n".join(lines))
    kaldifst.arcsort(fst, "olabel")
    return fst
