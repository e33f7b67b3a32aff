"""Follows a head's classes through a grammar's words.

A word has several forms, each a string of symbols. For a head that writes text, the symbols are
letters, so any division into tokens and any capitals and punctuation will do. For a head of phones,
each class is a symbol.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfasr._errors import InputError, some_of
from tfasr.decoding.grammars.grammar import Grammar
from tfasr.decoding.grammars.readings import (
    CURRENCIES,
    letters_of,
    readings_of,
    ways_to_say,
    without_accents,
)
from tfasr.decoding.grammars.word_automaton import State
from tfasr.decoding.transducer.text_scorer import starting_with
from tfasr.formats.jsgf import UNKNOWN
from tfasr.formats.numerals import MOST_DIGITS
from tfasr.formats.words import caseless, is_punctuation
from tfasr.units import Units

_DIGITS = "0123456789"
_NUMERAL_MARKS = ".,"
_SIGNS = "%&+@#" + "".join(CURRENCIES)
_LETTERS_FOR_A_DIGIT = 4
_MOST_PRONUNCIATIONS = 16
_CACHED_STEPS = 1 << 14
# These costs only decide between phrases that both fit, such as "log in" and "login".
_SPACING_COST = 1.0
_SPLIT_NUMERAL_COST = 0.1


class Place(NamedTuple):
    """How far a text has come through the grammar.

    Attributes:
        state: That after its whole words.
        begun: The symbols of a word that is not yet whole.
        numeral: The digits of a number that will be read as a whole.
        after_space: Whether the text ends with a space, or is empty.
        needs_space: Whether it ends with a word outside the grammar, which must not run on.
    """

    state: State
    begun: str = ""
    numeral: str = ""
    after_space: bool = True
    needs_space: bool = False

    @property
    def is_between_words(self) -> bool:
        """Whether no word or number is unfinished."""
        return not (self.begun or self.numeral)


class Move(NamedTuple):
    """Where a class leads, the words that it completes, and their cost in natural logs."""

    place: Place
    words: tuple[str, ...] = ()
    cost: float = 0.0


class Symbols:
    """What each class of a head writes.

    Attributes:
        texts: The symbols of each class. Of the marks, only spaces and those of numerals stay.
        lengths: How many letters or phones each class stands for.
        has_spaces: Whether the classes show where a word ends.
    """

    def __init__(self, units: Units) -> None:
        self.units = units
        self.has_spaces = units.writes_words and units.spaced
        if units.writes_words:
            self.texts = list(map(_plain, units.spellings))
            self.lengths = list(map(_length, self.texts))
        else:
            self.texts = ["", *map(_symbol_of_class, range(1, units.num_classes))]
            self.lengths = list(map(len, self.texts))
        self.characters = frozenset("".join(self.texts))
        self._classes = defaultdict(list)  # By their letters.
        for number, text in enumerate(self.texts[1:], 1):
            letters = "".join(c for c in text if c not in f" {_NUMERAL_MARKS}")
            is_read = any(c in _DIGITS + _SIGNS for c in letters)
            self._classes["" if is_read else letters].append(number)
        self._starts = {letters[:n] for letters in self._classes for n in range(len(letters) + 1)}

    def classes_that_begin(self, endings: Sequence[str]) -> np.ndarray:
        """Returns the classes that may begin one of these strings, and all that have no letters."""
        starts = {""}
        for ending in endings:
            prefixes = (ending[:n] for n in range(1, len(ending) + 1))
            starts.update(itertools.takewhile(self._starts.__contains__, prefixes))
        return np.array(sorted(k for start in starts for k in self._classes.get(start, ())), int)


symbols_of = functools.lru_cache(maxsize=8)(Symbols)


class SpelledGrammar:
    """A grammar in the classes of one head. Threads may share it.

    Args:
        language: That of the number words.

    Attributes:
        skipped: The words that the head cannot say, if the grammar leaves such words out.

    Raises:
        InputError: if the head cannot say one of the words.
    """

    def __init__(self, grammar: Grammar, units: Units, language: str) -> None:
        self.automaton = grammar.automaton
        self.symbols = symbols_of(units)
        self._language = language
        self._forms = functools.cache(self._forms_of)
        self._next_words = functools.lru_cache(self.automaton.cache_size)(self._words_by_form)
        self.classes = functools.lru_cache(self.automaton.cache_size)(self._classes)
        self.moves = functools.lru_cache(_CACHED_STEPS)(self._moves)
        words = self.automaton.places
        self.skipped = [w for w in words if not (self._forms_of_text(w) or self._forms(w))]
        if self.skipped and not grammar.skips_unknown_words:
            remedy = "Spell it as it sounds" if units.writes_words else "Give --extra_lexicon"
            raise InputError(
                f"{words[self.skipped[0]]}: the model cannot spell or pronounce "
                f"{some_of(self.skipped, 10)}. {remedy}."
            )

    def _classes(self, state: State, begun: str) -> np.ndarray:
        """Returns the classes that may have `moves` from a place with this state and start."""
        forms = self._next_words(state)[0]
        endings = [forms[n][len(begun) :] for n in starting_with(begun, forms)]
        if not self.symbols.has_spaces and self.symbols.units.writes_words:
            return np.arange(1, len(self.symbols.texts))  # A token may run on into the next word.
        return self.symbols.classes_that_begin(endings)

    def _moves(self, place: Place, token: int) -> list[Move]:
        """Returns each way in which the grammar takes a class."""
        moves = [Move(place)]
        for symbol in self.symbols.texts[token]:
            moves = _cheapest(after for move in moves for after in self._after_symbol(move, symbol))
        return moves

    def _after_symbol(self, move: Move, symbol: str) -> Iterator[Move]:
        """A digit gives a move that waits for more digits, and moves that read the number now."""
        place, words, cost = move
        if symbol in _NUMERAL_MARKS and place.numeral[-1:].isdigit():
            yield Move(place._replace(numeral=place.numeral + symbol), words, cost)
        elif symbol in _NUMERAL_MARKS:
            yield move
        elif symbol == " ":
            if not place.numeral:
                cost += _SPACING_COST * bool(place.begun)
                yield Move(Place(place.state, place.begun), words, cost)
        elif place.needs_space or (place.numeral and symbol not in _DIGITS):
            return
        elif symbol in _DIGITS + _SIGNS:
            written = place.numeral + symbol
            if len(written) < MOST_DIGITS and (symbol in _DIGITS or symbol in CURRENCIES):
                yield Move(place._replace(numeral=written), words, cost)
            cost += _SPLIT_NUMERAL_COST * (not place.after_space)
            for reading in readings_of(written, self._language):
                moves = [Move(Place(place.state, place.begun), words, cost)]
                for letter in reading:
                    moves = _cheapest(m for own in moves for m in self._after_letter(own, letter))
                yield from moves
        else:
            runs_on = self.symbols.has_spaces and not (place.begun or place.after_space)
            yield from self._after_letter(
                Move(place, words, cost + _SPACING_COST * runs_on), symbol
            )

    def _after_letter(self, move: Move, letter: str) -> Iterator[Move]:
        state, begun = move.place.state, move.place.begun + letter
        forms, words_by_form = self._next_words(state)
        whole = words_by_form.get(begun, ())
        if len(starting_with(begun, forms)) > bool(whole):
            yield Move(Place(state, begun, after_space=False), move.words, move.cost)
        for word in whole:
            after, cost = self.automaton.after(state, word)
            yield Move(Place(after, after_space=False), (*move.words, word), move.cost + cost)

    def _words_by_form(self, state: State) -> tuple[list[str], dict[str, list[str]]]:
        """Returns the sorted forms of the words that may come next, and the words of each form."""
        words = defaultdict(list)
        for word in self.automaton.options(state).words.keys() - {UNKNOWN}:
            for form in self._forms(word):
                words[form].append(word)
        return sorted(words), {form: sorted(own) for form, own in words.items()}

    def _forms_of(self, word: str) -> frozenset[str]:
        ways = ways_to_say(word, self._language)
        return frozenset(form for way in ways for form in self._forms_of_text(way) if form)

    def _forms_of_text(self, text: str) -> list[str]:
        units = self.symbols.units
        if units.writes_words:
            can_spell, letters = self.symbols.characters.issuperset, letters_of(text)
            form = letters if can_spell(letters) else without_accents(letters)
            return [form] if can_spell(form) else []
        assert units.topology
        words = [text] if units.pronunciations(text) else text.replace("-", " ").split()
        ways = itertools.product(*map(units.pronunciations, words))
        return [
            "".join(
                _symbol_of_class(k) for word in way for s in word for k in units.topology.classes(s)
            )
            for way in itertools.islice(ways, _MOST_PRONUNCIATIONS)
        ]


def _cheapest(moves: Iterable[Move]) -> list[Move]:
    """Keeps one move to each place, so that their number cannot multiply with each letter."""
    best: dict[Place, Move] = {}
    for move in moves:
        if move.place not in best or move.cost < best[move.place].cost:
            best[move.place] = move
    return list(best.values())


def _symbol_of_class(number: int) -> str:
    """Returns a character that is no space, digit, sign or mark."""
    return chr(0x10000 + number)


def _plain(spelling: str) -> str:
    """Returns a token in lower case. A hyphen divides words, and most other marks are dropped."""
    text = caseless(spelling).replace("-", " ")
    if text.strip().isalnum():
        return text
    return "".join(c for c in text if c in _NUMERAL_MARKS or not is_punctuation(c))


def _length(text: str) -> int:
    letters = [c for c in text if c not in f" {_NUMERAL_MARKS}"]
    return sum(_LETTERS_FOR_A_DIGIT if c in _DIGITS + _SIGNS else 1 for c in letters)
