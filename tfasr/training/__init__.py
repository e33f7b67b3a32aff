"""The trainers, and the loop that they share."""

from tfasr.training._ctc import train_ctc
from tfasr.training._loop import TrainResult

__all__ = ["TrainResult", "train_ctc"]
