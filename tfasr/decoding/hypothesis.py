"""The result of a search, as tokens with their frames and scores."""

from typing import NamedTuple


class Hypothesis(NamedTuple):
    """A string of classes without blanks.

    Attributes:
        frames: For each token, its first frame and the frame after its last.
        scores: For each token, its log probability.
    """

    tokens: list[int]
    frames: list[tuple[int, int]]
    scores: list[float]
