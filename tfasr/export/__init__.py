"""Models in the forms that other programs load.

Only the SavedModel and the LiteRT file need TensorFlow, so their modules load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tfasr.compiling.bundle import export_bundle
from tfasr.compiling.onnx.exporting import export_onnx
from tfasr.pretrained.exporting import export_transformers

if TYPE_CHECKING:
    from tfasr.export._litert import export_litert
    from tfasr.export._saved_model import export_saved_model

__all__ = [
    "export_bundle",
    "export_litert",
    "export_onnx",
    "export_saved_model",
    "export_transformers",
]

_MODULES_WITH_TENSORFLOW = {"export_litert": "_litert", "export_saved_model": "_saved_model"}


def __getattr__(name: str) -> Any:
    if module := _MODULES_WITH_TENSORFLOW.get(name):
        return getattr(importlib.import_module(f"tfasr.export.{module}"), name)
    raise AttributeError(f"module 'tfasr.export' has no attribute {name!r}")
