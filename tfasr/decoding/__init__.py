"""Search and scoring on arrays. Nothing here imports TensorFlow."""

from tfasr.decoding._scoring import Score, score
from tfasr.decoding._search import greedy_search, prefix_beam_search

__all__ = ["Score", "greedy_search", "prefix_beam_search", "score"]
_FOR_SIBLINGS = (
    "_confidence",
    "_endpoints",
    "_fst_search",
    "_scoring",
    "_search",
    "_speech_finder",
    "_word_alignment",
    "_word_search",
)
