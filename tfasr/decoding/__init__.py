"""Search and scoring on arrays. Nothing here imports TensorFlow."""

from tfasr.decoding.frames.search import greedy_search, prefix_beam_search
from tfasr.decoding.scoring import Score, score

__all__ = ["Score", "greedy_search", "prefix_beam_search", "score"]
