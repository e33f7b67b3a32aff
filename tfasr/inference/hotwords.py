"""Reads hotwords, and adds them and the spelling of unknown words to a search's graph."""

import itertools
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.automata.extra_words import Entry, Spelling, empty_graph, with_extra_words
from tfasr.automata.search_graph import SearchGraph
from tfasr.config import DecodeConfig
from tfasr.formats.text import read_lines
from tfasr.formats.words import fold, spoken
from tfasr.model_store.graphs import Graph
from tfasr.units import Units

_LOG = logging.getLogger(__name__)

Hotwords = PathLike | Iterable[str]

_MOST_HOTWORDS = 100_000
_MOST_WORDS_IN_A_PHRASE = 30
_MOST_VARIANTS = 16
# The search grants a hotword's gain at its first symbol. A gain as wide as the beam would push all
# other paths out of it.
_GREATEST_GAIN_IN_BEAMS = 0.75
_MOST_HOTWORDS_AT_FULL_GAIN = 200
# These two are costs in the language model, in natural logs.
_HOTWORD_COST = 12.0
_UNKNOWN_WORD_COST = 4.0
# Commas and semicolons, also those of Chinese, Japanese and Arabic, but not the one in "10,000".
PHRASE_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d)|[;\n\uff0c\uff1b\u3001\u060c\u061b]")


def read_hotwords(hotwords: Hotwords) -> list[str]:
    """Folded phrases, from a list or a file. Line ends, commas and semicolons separate them."""
    if isinstance(hotwords, str | os.PathLike):
        hotwords = (line for _, line in read_lines(hotwords) if not line.startswith("# "))
    parts = (part for line in hotwords for part in PHRASE_SEPARATOR.split(line) if part.strip())
    phrases = list(itertools.islice(parts, _MOST_HOTWORDS + 1))
    if len(phrases) > _MOST_HOTWORDS:
        raise InputError(
            f"There are over {_MOST_HOTWORDS:,} hotwords. Use --extra_lexicon or --lm."
        )
    for phrase in phrases:
        if len(phrase.split()) > _MOST_WORDS_IN_A_PHRASE:
            raise InputError(f"The hotword `{phrase[:60]}...` is too long. Put one on each line.")
    return list(filter(None, dict.fromkeys(fold(spoken(phrase, "drop")) for phrase in phrases)))


def extended(
    graph: Graph | None, units: Units, config: DecodeConfig, hotwords: Sequence[str] = ()
) -> Graph | None:
    """The graph to search. Without a language model, hotwords compete with free spelling."""
    is_open = units.writes_words and (config.open_vocabulary or graph is None)
    if not hotwords and not (is_open and isinstance(graph, SearchGraph)):
        return graph
    if graph is None and is_open and units.topology:
        separator = units.topology.classes(units.separator)[0] if units.separator else 0
        free = Spelling(units.spellings, units.spaced, 0, 0)
        entries = _entries(hotwords, units, 0, config)
        return with_extra_words(empty_graph(units.num_classes, separator), entries, free)
    if not isinstance(graph, SearchGraph):
        raise InputError(
            "Hotwords need a head of letters or subwords, or a graph that this release has built. "
            "Give --lm or --lexicon, or run the model's recipe again."
        )
    spelling = Spelling(units.spellings, units.spaced, _UNKNOWN_WORD_COST, config.spelling_cost)
    entries = _entries(hotwords, units, _HOTWORD_COST, config)
    return with_extra_words(graph, entries, spelling if is_open else None)


def _entries(
    phrases: Sequence[str], units: Units, cost: float, config: DecodeConfig
) -> list[Entry]:
    # The more hotwords there are, the less likely each is, and the more of them fit by chance.
    discount = math.log(max(len(phrases) / _MOST_HOTWORDS_AT_FULL_GAIN, 1))
    entries = []
    for phrase in phrases:
        for classes, symbols in _ways_to_say(phrase, units):
            gain = min(config.hotword_weight * symbols, _GREATEST_GAIN_IN_BEAMS * config.graph_beam)
            gain = max(gain - discount, 0)
            # The search multiplies a graph's costs by lm_weight, which must not change the gain.
            entries.append(Entry(classes, phrase, cost - gain / config.lm_weight))
    said = {entry.text for entry in entries}
    if missing := [phrase for phrase in phrases if phrase not in said]:
        _LOG.warning("The model cannot spell or pronounce the hotwords %s.", some_of(missing, 10))
    return entries


def _ways_to_say(phrase: str, units: Units) -> Iterator[tuple[tuple[int, ...], int]]:
    """The classes of each way to say a phrase, with its number of phones or letters."""
    assert units.topology
    ending = (units.separator,) if units.separator else ()
    variants = [units.pronunciations(word) for word in phrase.split()]
    ways = list(itertools.islice(itertools.product(*variants), _MOST_VARIANTS))
    if units.writes_words:
        # The variants are letter cases. Even a long phrase may have all its words in the same one.
        ways += [way for way in zip(*variants, strict=False) if way not in ways]
    for words in ways:
        symbols = (symbol for word in words for symbol in (*word, *ending))
        classes = tuple(k for symbol in symbols for k in units.topology.classes(symbol))
        yield classes, len(phrase.replace(" ", "")) if units.writes_words else sum(map(len, words))
