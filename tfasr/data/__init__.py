"""Writing shards, and the input pipelines that read them."""

from tfasr.data._prepare import prepare_corpus

__all__ = ["prepare_corpus"]
