"""Other tools' files. Nothing here imports TensorFlow."""

from tfasr.formats._audio import read_audio
from tfasr.formats._lexicon import read_lexicon

__all__ = ["read_audio", "read_lexicon"]
