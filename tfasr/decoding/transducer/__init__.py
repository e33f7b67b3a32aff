"""The searches of a transducer, and the scorers that bring in hotwords and n-gram models."""

from tfasr.decoding.transducer._interface import RestrictedTransducer, Transducer

__all__ = ["RestrictedTransducer", "Transducer"]
