"""Subword units from a pretrained model's `tokenizer.json`."""

import functools
from collections.abc import Iterable
from typing import Any

from tfasr.formats.words import Alphabet, bare, fold, is_marker
from tfasr.units.units import Units, Variants

_WORD_START = "\u2581"


class Tokens(Units):
    """Subwords that may have capitals and punctuation.

    Args:
        symbols: The tokens, in the order of their classes and without the blank.
        tokenizer: The content of `tokenizer.json`.
    """

    def __init__(self, symbols: Iterable[str], tokenizer: str) -> None:
        super().__init__(symbols)
        self._tokenizer_json = tokenizer

    def split(self, text: str) -> list[str]:
        # The tokenizer's own `encode` would begin a new word after each digit.
        words = self._alphabet.spell(text).split()
        tokenize = self._tokenizer.model.tokenize
        return [token.value for word in words for token in tokenize(_WORD_START + word)]

    def spelling(self, symbol: str) -> str:
        return "" if is_marker(symbol) else symbol.replace(_WORD_START, " ")

    def pronunciations(self, word: str) -> Variants:
        """Capitals and punctuation are not heard, so each usual way to write the word counts."""
        core = bare(word)
        forms = fold(core), core.capitalize(), core, core.upper()
        variants = (tuple(self.split(form)) for form in dict.fromkeys(forms))
        return tuple(filter(self._is_spelled, dict.fromkeys(variants)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tokenizer": self._tokenizer_json}

    def _is_spelled(self, symbols: tuple[str, ...]) -> bool:
        """A character that the tokenizer lacks becomes a token that spells nothing."""
        return bool(symbols) and all(s in self._known and self.spelling(s) for s in symbols)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        import tokenizers  # Recognition without hotwords needs only the symbols.

        return tokenizers.Tokenizer.from_str(self._tokenizer_json)

    @functools.cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(set("".join(self.spellings)))
