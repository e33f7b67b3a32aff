"""Models in the forms that other programs load."""

from tfasr.compiling.bundle import export_bundle
from tfasr.export._litert import export_litert
from tfasr.export._saved_model import export_saved_model

__all__ = ["export_bundle", "export_litert", "export_saved_model"]
