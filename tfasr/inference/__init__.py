"""Using a trained model on audio or features."""

from tfasr.inference._aligner import Aligner, Alignment
from tfasr.inference._recognizer import Recognizer, Stream, stored_decode_config

__all__ = ["Aligner", "Alignment", "Recognizer", "Stream", "stored_decode_config"]
