"""RETURNN's two graph functions for RASR, with their names and layouts."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfasr.automata import Automata
from tfasr.sprint.bridge import external_automata, external_loss
from tfasr.sprint.pool import pool_for


def get_sprint_automata_for_batch_op(sprint_opts: Mapping[str, Any], tags: tf.Tensor) -> Automata:
    """Fetches the automata of `[batch]` segment names from RASR's `nn-trainer`.

    Returns:
        int32 `edges` `[4, None]`, float32 `weights` `[None]` and int32 `start_end_states`
        `[2, batch]`.
    """
    return external_automata(pool_for(sprint_opts, "automata").automata, tags)


def get_sprint_loss_and_error_signal(
    sprint_opts: Mapping[str, Any],
    log_posteriors: tf.Tensor,
    seq_lengths: tf.Tensor,
    seq_tags: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Has RASR's `lattice-processor` compute a sequence loss.

    Args:
        sprint_opts: How to start RASR; see docs/rasr.md.
        log_posteriors: `[time, batch, classes]`.
        seq_lengths: `[batch]`; each must equal RASR's number of frames.
        seq_tags: `[batch]` segment names.

    Returns:
        `[batch]` losses, and the `[time, batch, classes]` error signal, which is also their
        gradient. As RASR gives it, it leaves out the acoustic scale. A segment that RASR skips has
        loss `inf` and signal 0.
    """
    batch_major = tf.transpose(log_posteriors, [1, 0, 2])
    losses = pool_for(sprint_opts, "losses").losses
    loss, signal = external_loss(losses, batch_major, seq_lengths, seq_tags)
    return loss, tf.transpose(signal, [1, 0, 2])  # [time, batch, classes]
