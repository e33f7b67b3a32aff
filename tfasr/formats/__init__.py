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
_FOR_SIBLINGS = (
    "_alignments",
    "_arpa",
    "_audio",
    "_corpora",
    "_hugging_face",
    "_kaldi_streams",
    "_kaldi_tables",
    "_kaldi_writer",
    "_label_counts",
    "_lexicon",
    "_mixture_weights",
    "_priors",
    "_recordings",
    "_results",
    "_sendump",
    "_sphinx_models",
    "_subtitles",
    "_text",
    "_times",
    "_transcripts",
    "_words",
)
