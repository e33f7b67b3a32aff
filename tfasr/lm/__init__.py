"""N-gram language models from text. Nothing here imports TensorFlow."""

from tfasr.lm._files import build_lm

__all__ = ["build_lm"]
