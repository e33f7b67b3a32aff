"""Models in the forms that other programs load. The names of `tfasr.pruning` work here too."""

from tfasr.export._saved_model import export_saved_model
from tfasr.pruning import (
    Pruned,
    PruneSummary,
    normalize_mixtures,
    prune_file,
    prune_mixtures,
    quantize_mixtures,
)

__all__ = [
    "PruneSummary",
    "Pruned",
    "export_saved_model",
    "normalize_mixtures",
    "prune_file",
    "prune_mixtures",
    "quantize_mixtures",
]
