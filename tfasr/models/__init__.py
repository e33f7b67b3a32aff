"""Keras models, the contracts of their parts, and the directories that hold them."""

from typing import TYPE_CHECKING, Any

from tfasr.models import _backend  # noqa: F401
from tfasr.models._speech_model import SpeechModel
from tfasr.models.directory import load_model, load_weights, save_model
from tfasr.models.encoder import Encoded, Encoder
from tfasr.models.heads import Head

if TYPE_CHECKING:
    from tfasr.training.building import build_model

__all__ = [
    "Encoded",
    "Encoder",
    "Head",
    "SpeechModel",
    "build_model",
    "load_model",
    "load_weights",
    "save_model",
]


def __getattr__(name: str) -> Any:
    """`build_model` reads a data directory, which nothing else here does, so it loads on use."""
    if name == "build_model":
        from tfasr.training.building import build_model

        return build_model
    raise AttributeError(f"module 'tfasr.models' has no attribute {name!r}")
