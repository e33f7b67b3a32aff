"""Output layers. Each kind of head owns its loss, and names the search that reads its outputs."""

from tfasr.models.heads.base import BaseHead
from tfasr.models.heads.ctc_hmm import Head
from tfasr.models.heads.transducer import TransducerHead

# By the name that `model.json` gives each class.
BUILT_IN_HEADS: dict[str, type[BaseHead]] = {"head": Head, "transducer": TransducerHead}

__all__ = ["BUILT_IN_HEADS", "BaseHead", "Head", "TransducerHead"]
