"""Using a trained model on audio or features. Only a model without a compiled network loads
TensorFlow.
"""

from tfasr.decoding.grammars.grammar import Grammar
from tfasr.formats.transcripts.aligned import Aligned, Alignment, Mismatch
from tfasr.formats.transcripts.results import Alternative, Transcript, Word
from tfasr.inference._encoded_audio import EncodedAudio
from tfasr.inference._enhancer import Enhancer
from tfasr.inference._forward import count_posteriors, forward
from tfasr.inference._listener import Listener
from tfasr.inference._recognizer import Recognizer, stored_decode_config
from tfasr.inference._stream import Stream
from tfasr.inference.aligner import Aligner

__all__ = [
    "Aligned",
    "Aligner",
    "Alignment",
    "Alternative",
    "EncodedAudio",
    "Enhancer",
    "Grammar",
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
