"""Models in the forms that other programs load."""

from tfasr.export._saved_model import export_saved_model

__all__ = ["export_saved_model"]
