"""Speech acoustic models in TensorFlow.

The public API is what each package lists in `__all__`. Other packages of tfasr may also import the
modules that it lists in `_FOR_SIBLINGS`, and no others. Packages load on first use, so that
`import tfasr` does not wait for TensorFlow.
"""

import importlib
from types import ModuleType

from tfasr._errors import InputError

__all__ = ["InputError"]

# In import order: a package imports only from those before it.
_PACKAGES = (
    *("_storage", "config", "formats", "lm", "automata", "units", "decoding", "ops", "frontend"),
    *(
        "sprint",
        "data",
        "models",
        "inference",
        "pretrained",
        "training",
        "pruning",
        "export",
        "recipes",
        "bin",
    ),
)


def __getattr__(name: str) -> ModuleType:
    if name in _PACKAGES:
        return importlib.import_module(f"tfasr.{name}")
    raise AttributeError(f"module 'tfasr' has no attribute {name!r}")
