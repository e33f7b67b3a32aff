"""Models in the forms that other programs load. The names of `tfasr.pruning` work here too."""

from tfasr.export._litert import export_litert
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
    "export_litert",
    "export_saved_model",
    "normalize_mixtures",
    "prune_file",
    "prune_mixtures",
    "quantize_mixtures",
]
