"""The trainer's own step beside the same network in PyTorch, on the same batch and threads."""

import functools
import tempfile
from types import SimpleNamespace

from benchmarks.harness import header, milliseconds, row, use_threads

use_threads()

import tensorflow as tf
import torch
from torch import nn

from benchmarks.speech import read_speech
from benchmarks.twins import ConvTwin, GruTwin
from tfasr.config import AugmentConfig, CtcConfig, EncoderConfig, TrainConfig, recipe_defaults
from tfasr.data.batches import Position, Replica
from tfasr.data.dataset import Dataset
from tfasr.litert.processor import has_bfloat16_products
from tfasr.models import build_model
from tfasr.models.model import precision
from tfasr.models.weight_names import named_weights
from tfasr.training._optimizer import AdamW
from tfasr.training._sequence_task import SequenceTask, speech_batches
from tfasr.training._steps import Stepper

PRODUCT_SIZE = 1024


def pytorch_step(network, batch, stride, in_bfloat16):
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, weight_decay=0.05, fused=True)
    tensors = batch.features, *batch.targets["text"].values, (batch.lengths + stride - 1) // stride
    features, labels, counts, lengths = (torch.tensor(tensor.numpy()) for tensor in tensors)

    def step():
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            logits = network(features)
        scores = logits.float().log_softmax(2).transpose(0, 1)
        nn.functional.ctc_loss(scores, labels, lengths, counts, reduction="none").mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimizer.step()

    return step


def operations(model, batch) -> float:
    """Those of the step's matrix products and convolutions: three for each in the forward pass."""
    frames = batch.features.shape[0] * batch.features.shape[1] / model.stride
    # A speaker adapter's matrices are applied once for an utterance, and so do not count.
    per_frame = (w for name, w in named_weights(model).items() if "adapter" not in name)
    total = sum(int(tf.size(w)) for w in per_frame if len(w.shape) == 2)
    for layer in model.encoder.convolutions:
        if hasattr(layer, "kernel"):
            total += int(tf.size(layer.kernel)) * layer.output_width // layer.kernel.shape[3]
    return 6 * frames * total


def compare(name, dataset, encoder, twin, policy="float32"):
    with precision(policy):
        model = build_model(dataset.directory, encoder=encoder, ctc=CtcConfig(heads=("text",)))
    in_bfloat16 = policy == "mixed_bfloat16"
    config = TrainConfig(batch_seconds=100, sortagrad_epochs=-1)
    source = speech_batches(model, dataset, "train", config, AugmentConfig(), 0, False)
    feed = source.feed(Position(0, source.steps(0) // 2), Replica())
    batch = feed.next()  # Of the median length. One shape is the best case for torch.compile.
    feed.close()
    optimizer = AdamW.for_model(model, weight_decay=0.05, clip_norm=5.0, average_steps=100)
    replay = SimpleNamespace(spec=feed.spec, next=lambda: batch)
    task = SequenceTask(model, source, None, {}, {})
    stepper = Stepper(task, tf.distribute.get_strategy(), source, [replay], optimizer, False)
    network = twin(encoder, model.heads["text"].num_classes)
    assert abs(sum(p.numel() for p in network.parameters()) / model.count_params() - 1) < 0.003
    square = tf.cast(tf.random.normal([PRODUCT_SIZE] * 2), model.compute_dtype)
    t = milliseconds(
        {
            "ours": functools.partial(stepper.step, 1e-4),
            "eager": pytorch_step(network, batch, model.stride, in_bfloat16),
            "compiled": pytorch_step(torch.compile(network), batch, model.stride, in_bfloat16),
            "product": lambda: tf.matmul(square, square),
        },
        rounds=7,
    )
    share = operations(model, batch) / t["ours"] / (2 * PRODUCT_SIZE**3 / t["product"])
    shape, best = " x ".join(map(str, batch.features.shape[:2])), min(t["eager"], t["compiled"])
    row(name, shape, t["ours"], t["eager"], t["compiled"], best / t["ours"], f"{share:.0%}")


with tempfile.TemporaryDirectory() as folder:
    dataset = Dataset(read_speech(folder))
    header(
        *("Encoder", "Batch x input frames", "tfasr, ms", "Eager, ms", "torch.compile, ms"),
        *("Faster PyTorch / tfasr", "Share of the matrix-product rate"),
    )
    preset = recipe_defaults(hours=10).encoder
    compare("The 10-hour preset", dataset, preset, ConvTwin)
    if has_bfloat16_products():
        compare("The same in bfloat16", dataset, preset, ConvTwin, "mixed_bfloat16")
    recurrent = EncoderConfig(encoder="gru", num_layers=3, num_units=256)
    compare("3 bidirectional GRUs of 256", dataset, recurrent, GruTwin)
