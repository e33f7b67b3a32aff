"""Speech recognition: take a strong model or none, make it good on your speech, and ship it.

The public API is what docs/api.md lists. A module whose name begins with an underscore is imported
only within its own package. Packages load on first use, so that `import tfasr` takes no time.
"""

import importlib
from types import ModuleType

from tfasr._errors import InputError
from tfasr._frameworks import explain_missing_tensorflow

__all__ = ["InputError"]
__version__ = "0.4.0"

_RECOGNITION_PACKAGES = ("config", "formats", "lm", "automata", "units", "decoding", "inference")
_TRAINING_PACKAGES = ("ops", "frontend", "sprint", "models", "data", "training", "pruning")
_WHOLE_JOB_PACKAGES = ("pretrained", "export", "recipes", "serving")
_WITH_TENSORFLOW = (*_TRAINING_PACKAGES, "export._litert", "export._saved_model", "recipes")

explain_missing_tensorflow(f"tfasr.{name}" for name in _WITH_TENSORFLOW)


def __getattr__(name: str) -> ModuleType:
    if name in (*_RECOGNITION_PACKAGES, *_TRAINING_PACKAGES, *_WHOLE_JOB_PACKAGES):
        return importlib.import_module(f"tfasr.{name}")
    raise AttributeError(f"module 'tfasr' has no attribute {name!r}")
