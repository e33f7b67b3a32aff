"""Writing shards, and the input pipelines that read them."""

from tfasr.data._label_counts import label_counts
from tfasr.data._tables import prepare_tables
from tfasr.data.dataset import read_utterances
from tfasr.data.prepare import prepare_corpus

__all__ = ["label_counts", "prepare_corpus", "prepare_tables", "read_utterances"]
