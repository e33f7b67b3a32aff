"""Losses and searches over CTC labels and automata."""

from tfasr.ops._ctc import ctc_loss
from tfasr.ops._paths import forward_backward, full_sum_loss, viterbi

__all__ = ["ctc_loss", "forward_backward", "full_sum_loss", "viterbi"]
