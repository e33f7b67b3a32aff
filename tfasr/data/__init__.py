"""Writing shards, and the input pipelines that read them."""

from tfasr.data._frame_data import label_counts
from tfasr.data._prepare import prepare_corpus
from tfasr.data._tables import prepare_tables

__all__ = ["label_counts", "prepare_corpus", "prepare_tables"]
