"""Models in the forms that other programs load."""

from tfasr.export._prune_file import PruneSummary, prune_file
from tfasr.export._pruning import Pruned, normalize_mixtures, prune_mixtures, quantize_mixtures
from tfasr.export._saved_model import export_saved_model

__all__ = [
    "PruneSummary",
    "Pruned",
    "export_saved_model",
    "normalize_mixtures",
    "prune_file",
    "prune_mixtures",
    "quantize_mixtures",
]
