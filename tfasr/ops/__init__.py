"""Losses and searches that run in the native library."""

from tfasr.ops._ctc import ctc_loss
from tfasr.ops._paths import forward_backward, full_sum_loss, viterbi

__all__ = ["ctc_loss", "forward_backward", "full_sum_loss", "viterbi"]
