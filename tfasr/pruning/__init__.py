"""Pruning and quantising Sphinx mixture weights."""

from tfasr.pruning._prune_file import PruneSummary, prune_file
from tfasr.pruning._pruning import Pruned, normalize_mixtures, prune_mixtures, quantize_mixtures

__all__ = [
    "PruneSummary",
    "Pruned",
    "normalize_mixtures",
    "prune_file",
    "prune_mixtures",
    "quantize_mixtures",
]
