"""Runs a loss together with its gradient."""

import tensorflow as tf

from tfasr.ops import ctc_loss


def loss_and_gradient(logits, *arguments, function=ctc_loss, **options):
    logits = tf.constant(logits, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = function(logits, *arguments, **options)
    return loss.numpy(), tape.gradient(loss, logits).numpy()


def with_gradient(loss):
    def function(scores, *arguments):
        with tf.GradientTape() as tape:
            tape.watch(scores)
            losses = loss(scores, *arguments)
            weighted = losses * tf.range(1.0, 1.0 + tf.cast(tf.size(losses), tf.float32))
        return losses, tape.gradient(weighted, scores)

    return function
