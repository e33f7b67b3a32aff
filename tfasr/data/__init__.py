"""Writing shards, and the input pipelines that read them."""

from tfasr.data._dataset import read_utterances
from tfasr.data._prepare import prepare_corpus
from tfasr.data._tables import prepare_tables
from tfasr.formats._label_counts import label_counts

__all__ = ["label_counts", "prepare_corpus", "prepare_tables", "read_utterances"]
