"""Search and scoring on arrays. Nothing here imports TensorFlow."""

from tfasr.decoding.scoring import Score, score
from tfasr.decoding.search import greedy_search, prefix_beam_search

__all__ = ["Score", "greedy_search", "prefix_beam_search", "score"]
