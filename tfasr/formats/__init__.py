"""Other tools' files. Nothing here imports TensorFlow."""

from tfasr.audio.reading import read_audio
from tfasr.formats.kaldi.priors import count_labels, write_counts
from tfasr.formats.kaldi.tables import read_table
from tfasr.formats.kaldi.writer import write_table
from tfasr.formats.lexicon import read_lexicon
from tfasr.formats.sphinx.models import read_mixture_weights

__all__ = [
    "count_labels",
    "read_audio",
    "read_lexicon",
    "read_mixture_weights",
    "read_table",
    "write_counts",
    "write_table",
]
