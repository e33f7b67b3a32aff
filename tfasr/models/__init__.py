"""Keras models, and the directories that hold them."""

from tfasr.models import _backend  # noqa: F401
from tfasr.models._directory import load_model

__all__ = ["load_model"]
