"""The CTC loss with its gradient, from logits, beside PyTorch's and TensorFlow's."""

import os

import numpy as np

from benchmarks.harness import header, milliseconds, row, use_threads

use_threads(1)

import tensorflow as tf
import torch

from tfasr.ops import ctc_loss

SHAPES = ((32, 150, 29, 40), (32, 500, 29, 150), (16, 375, 1024, 60))


def make_logits(kind: str, labels: np.ndarray, time: int, classes: int) -> np.ndarray:
    """Peaked logits follow the labels but for 5% of the frames; wrong ones follow nothing."""
    random = np.random.default_rng(0)
    logits = random.normal(size=(len(labels), time, classes)).astype(np.float32)
    if kind != "random":
        paths = np.zeros(logits.shape[:2], int)
        for path, own in zip(paths, labels, strict=True):
            path[2 * np.sort(random.choice(time // 2, len(own), replace=False))] = own
        mistaken = random.random(paths.shape) < (0.05 if kind == "peaked" else 1)
        paths[mistaken] = random.integers(classes, size=mistaken.sum())
        np.put_along_axis(logits, paths[..., None], 15, axis=2)
    return logits


def compare(kind: str, batch: int, time: int, classes: int, count: int) -> None:
    labels = np.random.default_rng(1).integers(1, classes, (batch, count), dtype=np.int32)
    logits = make_logits(kind, labels, time, classes)
    lengths, counts = np.full(batch, time, np.int32), np.full(batch, count, np.int32)
    tensor, sparse = tf.constant(logits), tf.sparse.from_dense(labels)

    def compiled(loss, threads=1):
        @tf.function(autograph=False)
        def step(values):
            with tf.GradientTape() as tape:
                tape.watch(values)
                losses = loss(values)
            return losses, tape.gradient(losses, values)

        os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)  # Our op reads it when it is traced.
        function = step.get_concrete_function(tensor)
        return lambda: function(tensor)

    time_major = torch.tensor(logits).transpose(0, 1).contiguous()
    arguments = [torch.tensor(values) for values in (labels, lengths, counts)]

    def pytorch(values=time_major):
        values = values.detach().requires_grad_()
        losses = torch.nn.functional.ctc_loss(values.log_softmax(2), *arguments, reduction="none")
        losses.sum().backward()
        return losses.detach().numpy(), values.grad.transpose(0, 1).numpy()

    def native(values):
        return ctc_loss(values, lengths, labels, counts)

    calls = {
        "ours": compiled(native),
        "mean": compiled(lambda values: tf.reduce_mean(native(values))),
        "torch": pytorch,
        "tf": compiled(lambda x: tf.nn.ctc_loss(sparse, x, None, lengths, False, blank_index=0)),
    }
    (loss, gradient), (exact_loss, exact_gradient) = calls["ours"](), pytorch(time_major.double())
    errors = np.abs(loss.numpy() / exact_loss - 1).max(), np.abs(gradient - exact_gradient).max()
    t = milliseconds(calls, rounds=5)
    threads = milliseconds({"1": calls["ours"], "2": compiled(native, threads=2)}, rounds=9)
    ratios = t["torch"] / t["ours"], t["torch"] / t["mean"], threads["1"] / threads["2"]
    shape = f"{batch} x {time} x {classes}, {count}"
    row(shape, kind, t["ours"], t["torch"], t["tf"], *ratios, *(f"{e:.0e}" for e in errors))


header(
    *("Batch x frames x classes, labels", "Logits", "tfasr, ms", "PyTorch, ms", "TensorFlow, ms"),
    *("PyTorch / tfasr", "For a mean", "Gain from 2 threads", "Loss error", "Gradient error"),
)
for shape in SHAPES:
    for kind in ("random", "peaked"):
        compare(kind, *shape)
compare("wrong", *SHAPES[1])
