"""Keras models, the contracts of their parts, and the directories that hold them."""

from tfasr.models import _backend  # noqa: F401
from tfasr.models._speech_model import SpeechModel
from tfasr.models.building import build_model
from tfasr.models.directory import load_model, load_weights, save_model
from tfasr.models.encoder import Encoded, Encoder
from tfasr.models.heads import Head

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
