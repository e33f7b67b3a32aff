"""The best path of known words through a head's scores."""

from tfasr.decoding._forcing import force

__all__ = ["force"]
