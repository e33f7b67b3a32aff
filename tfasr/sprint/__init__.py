"""The bridge to RASR (formerly Sprint), and to other external sources."""

from tfasr.sprint._graph_functions import (
    get_sprint_automata_for_batch_op,
    get_sprint_loss_and_error_signal,
)
from tfasr.sprint._process import ExternalError
from tfasr.sprint.bridge import external_automata, external_loss
from tfasr.sprint.pool import close_pools

__all__ = [
    "ExternalError",
    "close_pools",
    "external_automata",
    "external_loss",
    "get_sprint_automata_for_batch_op",
    "get_sprint_loss_and_error_signal",
]
