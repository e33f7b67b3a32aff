"""The LSTM of a transducer's prediction network. Its gates are input, forget, candidate, output."""

import tensorflow as tf

from tfasr.models.layers import Projection, as_rows, shaped_like
from tfasr.ops.layers import matmul


def lstm_step(sums: tf.Tensor, cell: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Maps the `[batch, 4 * width]` sums of the gates and the old cell to the output and cell."""
    input_gate, forget_gate, candidate, output_gate = tf.split(sums, 4, axis=1)
    cell = tf.sigmoid(forget_gate) * cell + tf.sigmoid(input_gate) * tf.tanh(candidate)
    return tf.sigmoid(output_gate) * tf.tanh(cell), cell


def lstm_outputs(layer: Projection, inputs: tf.Tensor) -> tf.Tensor:
    """Runs over `[batch, steps, width]` inputs, from a state of zeros.

    `layer` maps an input, joined with the last output, to the sums of the gates. The inputs of all
    steps are multiplied at once, which leaves half of the work to the loop.
    """
    input_kernel, recurrent_kernel = tf.split(layer.kernel.value, 2)
    input_sums = tf.nn.bias_add(matmul(as_rows(inputs), input_kernel), layer.bias.value)
    steps = tf.transpose(shaped_like(inputs, input_sums), [1, 0, 2])  # [steps, batch, 4 * width]

    def step(state: tuple[tf.Tensor, tf.Tensor], sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        output, cell = state
        return lstm_step(sums + tf.matmul(output, recurrent_kernel), cell)

    zeros = tf.zeros_like(inputs[:, 0])
    outputs, _ = tf.scan(step, steps, (zeros, zeros))
    return tf.transpose(outputs, [1, 0, 2])  # [batch, steps, width]
