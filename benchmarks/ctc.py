"""The CTC loss with the gradient of its mean, from logits, beside PyTorch's. One thread."""

import numpy as np

from benchmarks.harness import header, milliseconds, row, use_threads

use_threads(1)

import tensorflow as tf
import torch

from benchmarks.regimes import Case, recorded, synthetic
from tfasr.ops import ctc_loss

SYNTHETIC = (
    *((0.9, 500, 29, 220), (0.99, 1000, 29, 400), (0.999, 420, 41, 130), (0.95, 750, 1024, 120)),
    *(("flat", 500, 29, 220), ("converged", 500, 29, 220), ("wrong", 500, 29, 220)),
    *(("converged", 750, 1024, 120), ("converged", 3000, 29, 1200), ("converged", 90, 29, 25)),
)


def compare(name: str, case: Case) -> None:
    @tf.function(autograph=False)
    def step(logits):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = ctc_loss(logits, *case[1:])
            mean = tf.reduce_mean(losses)
        return losses, tape.gradient(mean, logits)

    tensor, time_major = (
        tf.constant(case.logits),
        torch.tensor(case.logits).transpose(0, 1).contiguous(),
    )
    ours = step.get_concrete_function(tensor)
    arguments = [torch.tensor(values) for values in (case.labels, case.lengths, case.counts)]

    def pytorch(logits=time_major):
        logits = logits.detach().requires_grad_()
        losses = torch.nn.functional.ctc_loss(logits.log_softmax(2), *arguments, reduction="none")
        losses.mean().backward()
        return losses.detach().numpy(), logits.grad.transpose(0, 1).numpy()

    (loss, gradient), (exact_loss, exact_gradient) = ours(tensor), pytorch(time_major.double())
    errors = np.abs(loss.numpy() / exact_loss - 1), len(loss) * np.abs(gradient - exact_gradient)
    t = milliseconds({"ours": lambda: ours(tensor), "torch": pytorch})
    valid = np.arange(case.logits.shape[1]) < case.lengths[:, None]
    blank = float(tf.nn.softmax(tensor).numpy()[valid, 0].mean())
    shape = ", ".join(map(str, (*case.logits.shape[1:], case.counts.max())))
    times = t["ours"], t["torch"], t["torch"] / t["ours"]
    row(name, shape, blank, *times, *(f"{error.max():.0e}" for error in errors))


header(
    *("Logits", "Frames, classes, labels", "P(blank)", "tfasr, ms", "PyTorch, ms"),
    *("PyTorch / tfasr", "Loss error", "Gradient error"),
)
for kind, *shape in SYNTHETIC:
    compare(kind.title() if isinstance(kind, str) else "Mostly blank", synthetic(kind, *shape))
for stage in recorded():
    compare(*stage)
