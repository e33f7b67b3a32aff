"""Losses and searches over CTC labels, automata and the lattices of transducers."""

from tfasr.ops._ctc import ctc_loss
from tfasr.ops._joiner import joiner_loss, joiner_occupancies
from tfasr.ops._lattice_pruning import (
    cells_near_frames,
    ctc_label_frames,
    likely_cells,
    simple_joiner_loss,
)
from tfasr.ops._paths import forward_backward, full_sum_loss, viterbi
from tfasr.ops._transducer import transducer_loss

__all__ = [
    "cells_near_frames",
    "ctc_label_frames",
    "ctc_loss",
    "forward_backward",
    "full_sum_loss",
    "joiner_loss",
    "joiner_occupancies",
    "likely_cells",
    "simple_joiner_loss",
    "transducer_loss",
    "viterbi",
]
