"""Keras models, the contracts of their parts, and the directories that hold them."""

from tfasr.models import _backend  # noqa: F401
from tfasr.models._building import build_model
from tfasr.models._directory import load_model, load_weights, save_model
from tfasr.models._encoder import Encoded, Encoder
from tfasr.models._head import Head
from tfasr.models._speech_model import SpeechModel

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
_FOR_SIBLINGS = (
    "_building",
    "_criteria",
    "_directory",
    "_dnn",
    "_encoder",
    "_model",
    "_stacked_encoder",
    "_streaming",
    "_targets",
    "_version_1",
    "_wav2vec2",
    "_weight_names",
)
