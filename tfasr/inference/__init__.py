"""Using a trained model on audio or features."""

from tfasr.formats._aligned import Aligned, Alignment, Mismatch
from tfasr.formats._results import Alternative, Transcript, Word
from tfasr.inference._aligner import Aligner
from tfasr.inference._enhancer import Enhancer
from tfasr.inference._forward import count_posteriors, forward
from tfasr.inference._listener import Listener
from tfasr.inference._recognizer import Recognizer, Stream, stored_decode_config

__all__ = [
    "Aligned",
    "Aligner",
    "Alignment",
    "Alternative",
    "Enhancer",
    "Listener",
    "Mismatch",
    "Recognizer",
    "Stream",
    "Transcript",
    "Word",
    "count_posteriors",
    "forward",
    "stored_decode_config",
]
_FOR_SIBLINGS = (
    "_aligner",
    "_graphs",
    "_hotwords",
    "_network",
    "_searcher",
    "_transcriber",
    "_windows",
)
