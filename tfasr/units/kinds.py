"""Characters, phones, and the classes of an external program."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Self

from tfasr.automata import Topology
from tfasr.formats.lexicon import Lexicon, Pronunciations, as_lexicon
from tfasr.formats.words import Alphabet, bare, without_markers
from tfasr.units.pronouncing import pronunciations_of
from tfasr.units.units import Units, Variants

# The symbol of a further class that writes a space, which some imported models have.
SECOND_SPACE = "<space>"
_MOST_KEPT_WORDS = 300_000  # A server is given new hotwords without end.


class Characters(Units):
    """Graphemes, the space among them. Text in another letter case is spelled in theirs."""

    def __init__(self, symbols: Iterable[str], spaced: bool = True) -> None:
        super().__init__(symbols)
        self.spaced = spaced

    def split(self, text: str) -> str:
        return self._alphabet.spell(text if self.spaced else "".join(text.split()))

    def spelling(self, symbol: str) -> str:
        if symbol == SECOND_SPACE:
            return " "
        return without_markers(symbol) if symbol[1:] else symbol

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | ({} if self.spaced else {"spaced": False})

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
        self._variants: dict[str, Variants] = {}

    def split(self, text: str) -> list[str]:
        return [phone for variants in self.targets(text) or () for phone in variants[0]]

    def spelling(self, symbol: str) -> str:
        return f"{symbol} "

    def pronunciations(self, word: str) -> Variants:
        variants = self._variants.get(word)
        if variants is None:
            variants = tuple(filter(self._known.issuperset, pronunciations_of(word, self.lexicon)))
            if len(self._variants) < _MOST_KEPT_WORDS:
                self._variants[word] = variants
        return variants

    def targets(
        self, text: str, phones: Sequence[str] | None = None
    ) -> tuple[Variants, ...] | None:
        if phones:
            return ((tuple(phones),),)
        said = [(word, self.pronunciations(word)) for word in without_markers(text).split()]
        if any(bare(word) and not variants for word, variants in said):
            return None
        return tuple(variants for _, variants in said if variants)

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
