"""Fits a search's graph with hotwords, and with the spelling of unknown words."""

import itertools
import logging
import math
import os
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
# In a language model, as natural logs.
_HOTWORD_COST = 12.0
_UNKNOWN_WORD_COST = 4.0


def read_hotwords(hotwords: Hotwords) -> list[str]:
    """A file with a word or phrase on each line, or the phrases themselves."""
    if isinstance(hotwords, str | os.PathLike):
        hotwords = (line for _, line in read_lines(hotwords) if not line.startswith("# "))
    phrases = list(itertools.islice(hotwords, _MOST_HOTWORDS + 1))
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
    """The classes of each, and its number of phones or letters."""
    assert units.topology
    ending = (units.separator,) if units.separator else ()
    ways = itertools.product(*map(units.pronunciations, phrase.split()))
    for words in itertools.islice(ways, _MOST_VARIANTS):
        symbols = (symbol for word in words for symbol in (*word, *ending))
        classes = tuple(k for symbol in symbols for k in units.topology.classes(symbol))
        yield classes, len(phrase.replace(" ", "")) if units.writes_words else sum(map(len, words))
