"""What a caller chooses about a search, and how a call's choices replace the recogniser's own."""

from collections.abc import Collection
from dataclasses import dataclass

from tfasr._errors import InputError
from tfasr.config import DecodeConfig
from tfasr.decoding.grammars.grammar import Grammar, GrammarLike, as_grammar
from tfasr.decoding.languages import checked_language, classes_in_script
from tfasr.inference.hotwords import Hotwords, read_hotwords

_END_SILENCE_RANGE = (0.1, 10.0)


@dataclass(frozen=True)
class Choices:
    """There are never both hotwords and a grammar.

    Attributes:
        known_languages: The model's, if it states them.
        named_language: The one that the caller has named.
    """

    config: DecodeConfig
    known_languages: Collection[str]
    hotwords: tuple[str, ...] = ()
    grammar: Grammar | None = None
    named_language: str | None = None

    def changed(
        self,
        *,
        config: DecodeConfig | None = None,
        hotwords: Hotwords | None = None,
        grammar: GrammarLike | None = None,
        language: str | None = None,
    ) -> "Choices":
        """Returns these choices with those that are given. A new grammar ends the old hotwords."""
        phrases = self.hotwords if grammar is None else ()
        phrases = phrases if hotwords is None else tuple(read_hotwords(hotwords))
        chosen = self.grammar if grammar is None else as_grammar(grammar)
        check_words(phrases, chosen)
        named = checked_language(language, self.known_languages) or self.named_language
        return Choices(config or self.config, self.known_languages, phrases, chosen, named)

    @property
    def language(self) -> str | None:
        """The named language, or else the grammar's if the model knows it."""
        if self.named_language or not (self.grammar and self.known_languages):
            return self.named_language
        shown = self.grammar.language_among(self.known_languages)
        if not shown or shown not in self.known_languages:
            return None
        # A model that is held to a language writes only in that language's script.
        return shown if classes_in_script([self.grammar.characters], shown)[0] else None


def check_words(hotwords: Collection[str], grammar: Grammar | None) -> None:
    """Refuses hotwords beside a grammar."""
    if hotwords and grammar:
        raise InputError(
            "Hotwords cannot be used with a grammar. Put them into the grammar, where a weight "
            "favours an alternative."
        )


def checked_end_silence(seconds: float | None) -> float | None:
    """Returns the pause that ends a live utterance, and refuses one that is out of range."""
    least, most = _END_SILENCE_RANGE
    if seconds is not None and not least <= seconds <= most:
        raise InputError(f"end_silence must be from {least:g} to {most:g} seconds; got {seconds}.")
    return seconds
