"""Other people's models, as model directories."""

from tfasr.pretrained._importing import import_model

__all__ = ["import_model"]
