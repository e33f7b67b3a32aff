"""What a beam search needs of hotwords or of a language model, to score text token by token."""

import bisect
import sys
from collections.abc import Sequence
from typing import Any, Protocol

CACHED_STEPS = 1 << 16


class TextScorer(Protocol):
    """Adds a gain to the score of each token that a beam search tries. Threads may share one.

    Gains are in natural logs, and a cost is a negative gain.

    Attributes:
        start: The state before any token. States are immutable.
        reach: The search tries tokens that fall short of its beam by up to this gain.
    """

    start: Any
    reach: float

    def step(self, state: Any, token: int) -> tuple[Any, float]:
        """The state after a token, and the token's gain."""

    def finish(self, state: Any) -> float:
        """The gain for ending the text in this state."""

    def provisional(self, state: Any) -> float:
        """The part of the gains so far that later tokens may take back."""


def starting_with(prefix: str, texts: Sequence[str]) -> range:
    """Returns the positions of the texts that begin with `prefix`. `texts` must be sorted."""
    first = bisect.bisect_left(texts, prefix)
    return range(first, bisect.bisect_left(texts, prefix + chr(sys.maxunicode), first))
