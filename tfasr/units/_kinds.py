"""Characters, phones, and the classes of an external program."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Self

from tfasr.automata import Topology
from tfasr.automata._phone_graph import pronounce
from tfasr.formats._lexicon import Lexicon, Pronunciations, as_lexicon
from tfasr.formats._words import Alphabet
from tfasr.units._units import Units, Variants


class Characters(Units):
    """Graphemes, the space among them. Text in another letter case is spelled in theirs."""

    def split(self, text: str) -> str:
        return self._alphabet.spell(text)

    @functools.cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(self.symbols)


class Phones(Units):
    """Phones. An utterance is trained on all pronunciations of its words at once.

    Args:
        symbols: The phones.
        kind: `ctc` or `hmm`, as for `Topology`.
        num_states: The states of each phone in an HMM.
        lexicon: Each word's pronunciations. A model stores it in a file of its own.
    """

    writes_words = False

    def __init__(
        self,
        symbols: Iterable[str],
        kind: str = "ctc",
        num_states: int = 1,
        lexicon: Pronunciations | None = None,
    ) -> None:
        super().__init__(symbols)
        self.topology: Topology = Topology(self.symbols, kind, num_states)
        self.lexicon = as_lexicon(lexicon or {})

    def split(self, text: str) -> list[str]:
        return [phone for variants in pronounce(text, self.lexicon) for phone in variants[0]]

    def spelling(self, symbol: str) -> str:
        return f"{symbol} "

    def pronunciations(self, word: str) -> Variants:
        variants = self.lexicon.get(self.lexicon.find(word) or "", ())
        return tuple(filter(self._known.issuperset, variants))

    def targets(
        self, text: str, phones: Sequence[str] | None = None
    ) -> tuple[Variants, ...] | None:
        if phones:
            return ((tuple(phones),),)
        return None if self.lexicon.missing_words(text) else tuple(pronounce(text, self.lexicon))

    def with_lexicon(self, lexicon: Lexicon | None) -> Self:
        return type(self)(**self.get_config(), lexicon=lexicon) if lexicon else self

    def get_config(self) -> dict[str, Any]:
        topology = self.topology
        return {**super().get_config(), "kind": topology.kind, "num_states": topology.num_states}


class ExternalClasses(Units):
    """Classes that only RASR, or a function of the user's, can make targets of."""

    writes_words = False

    def __init__(self, num_classes: int) -> None:
        super().__init__(map(str, range(1, num_classes)))
        self.topology = None

    def split(self, text: str) -> tuple[str, ...]:
        return ()

    def spelling(self, symbol: str) -> str:
        return f"{symbol} "

    def targets(self, text: str, phones: Sequence[str] | None = None) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        return {"num_classes": self.num_classes}
