"""What may be said: a grammar in JSGF, or a list of phrases."""

import functools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.decoding.grammars.word_automaton import WordAutomaton
from tfasr.decoding.languages import language_of_words
from tfasr.formats.jsgf import UNKNOWN, Choice, Phrase, Repetition, is_jsgf, parse_jsgf
from tfasr.formats.text import Line, read_lines

MOST_CHARACTERS = 1_000_000

_KEPT_GRAMMARS = 16
_MOST_WORDS_TO_SHOW_A_LANGUAGE = 200
_UNKNOWN_IN_A_LINE = re.compile(re.escape(UNKNOWN), re.IGNORECASE)
_MARK_OF_JSGF = re.compile(r"[][<>|{}]")


@dataclass(frozen=True, eq=False)
class Grammar:
    """A checked grammar, which any number of recognisers and threads may share.

    A bad grammar raises an `InputError` that names its line.

    Attributes:
        locale: That in JSGF's header, such as `en_US`, if it has one.
        skips_unknown_words: Whether a word that the model cannot say is left out, and not refused.
    """

    automaton: WordAutomaton = field(repr=False)
    locale: str | None = None
    skips_unknown_words: bool = False

    @classmethod
    def from_file(cls, path: PathLike) -> "Grammar":
        """Reads JSGF, or one phrase on each line."""
        return _parsed(_within_limit(read_lines(path)), str(path))

    @classmethod
    def from_text(cls, text: str) -> "Grammar":
        """Takes what a file would hold. The text is never taken for a path."""
        lines = read_lines("grammar", content=text.encode(errors="replace"))
        return _parsed(_within_limit(lines), "The grammar")

    @classmethod
    def from_words(cls, phrases: Iterable[str]) -> Self:
        """Allows the words of these phrases, in any number and order, as Vosk's list does."""
        lines = _within_limit((f"phrase {n}", text) for n, text in enumerate(phrases, 1))
        places = {word: where for where, text in reversed(lines) for word in text.split()}
        words = Choice([(Phrase([word], where), 1.0) for word, where in places.items()])
        return cls(WordAutomaton(Repetition(words), {}, "The list"), skips_unknown_words=True)

    @functools.cached_property
    def characters(self) -> str:
        """Those that its words have."""
        return "".join(set("".join(self.automaton.places)))

    def language_among(self, known: Collection[str]) -> str | None:
        """Returns the locale's language, or else the one that the words show, if they show one."""
        if self.locale:
            return re.split("[-_]", self.locale.lower())[0]
        return language_of_words(self._sample, known)

    @functools.cached_property
    def _sample(self) -> str:
        words = [word for word in self.automaton.places if any(map(str.isalpha, word))]
        return " ".join(words[:: len(words) // _MOST_WORDS_TO_SHOW_A_LANGUAGE + 1])


GrammarLike = Grammar | PathLike | Iterable[str]


def as_grammar(grammar: GrammarLike) -> Grammar:
    """Takes a path, a list of phrases, or a text that has JSGF's header or several lines."""
    if isinstance(grammar, Grammar):
        return grammar
    if isinstance(grammar, str) and ("\n" in grammar or grammar.lstrip().startswith("#JSGF")):
        return Grammar.from_text(grammar)
    if isinstance(grammar, str | os.PathLike):
        return Grammar.from_file(grammar)
    return Grammar.from_text("\n".join(grammar))


def _within_limit(lines: Iterable[Line]) -> tuple[Line, ...]:
    kept, size = [], 0
    for where, line in lines:
        size += len(line) + 1
        if size > MOST_CHARACTERS:
            raise InputError(f"{where}: a grammar may have at most {MOST_CHARACTERS:,} characters.")
        kept.append((where, line))
    return tuple(kept)


@functools.lru_cache(_KEPT_GRAMMARS)
def _parsed(lines: tuple[Line, ...], name: str) -> Grammar:
    if not is_jsgf(lines):
        return Grammar(WordAutomaton(_phrase_list(lines), {}, name))
    rules, public, locale = parse_jsgf(lines)
    return Grammar(WordAutomaton(public, rules, name), locale)


def _phrase_list(lines: Sequence[Line]) -> Choice | Repetition:
    """Allows one of the phrases. With a line of just `[unk]`, it allows any number of them."""
    phrases = []
    for where, line in lines:
        if line.startswith("# "):
            continue
        parts = _UNKNOWN_IN_A_LINE.split(line)
        if mark := _MARK_OF_JSGF.search("".join(parts)):
            raise InputError(
                f"{where}: `{mark[0]}` has no meaning in a list of phrases. Put one plain phrase "
                "on each line, or write JSGF, which begins with `#JSGF V1.0;`."
            )
        phrases.append(Phrase(f" {UNKNOWN} ".join(parts).split(), where))
    choice = Choice([(phrase, 1.0) for phrase in phrases])
    spots_keywords = any(phrase.words == [UNKNOWN] for phrase in phrases)
    return Repetition(choice) if spots_keywords else choice
