"""Other tools' files. Nothing here imports TensorFlow."""

from tfasr.formats._audio import read_audio
from tfasr.formats._kaldi_tables import read_table
from tfasr.formats._kaldi_writer import write_table
from tfasr.formats._lexicon import read_lexicon
from tfasr.formats._priors import count_labels, write_counts
from tfasr.formats._sphinx_models import read_mixture_weights

__all__ = [
    "count_labels",
    "read_audio",
    "read_lexicon",
    "read_mixture_weights",
    "read_table",
    "write_counts",
    "write_table",
]
