"""A whole CTC training step beside the same network in PyTorch, on the same batch and threads."""

import os

import numpy as np

from benchmarks.harness import header, milliseconds, row, use_threads

use_threads(os.cpu_count())

import tensorflow as tf
import torch
from torch import nn

from tfasr.automata import Topology
from tfasr.config import EncoderConfig, FrontendConfig
from tfasr.frontend._frontend import Frontend
from tfasr.models._speech_model import SpeechModel
from tfasr.ops import ctc_loss
from tfasr.training._optimizer import AdamW

BINS, CLASSES, LABELS = 40, 29, 30


class ConvTwin(nn.Module):
    """It skips the masking of padding, which this batch does not have."""

    def __init__(self, config):
        super().__init__()
        width, channels, size = config.num_units, config.input_channels, config.kernel_size
        self.planes = nn.Sequential(
            *(nn.Conv2d(1, channels, 5, (3, 2), 2), nn.ReLU()),
            *(nn.Conv2d(channels, channels, 3, (1, 2), 1), nn.ReLU()),
        )
        self.entry, self.head = nn.Linear(BINS // 4 * channels, width), nn.Linear(width, CLASSES)
        self.mixers, self.blocks = nn.ModuleList(), nn.ModuleList()
        for _ in range(config.num_layers):
            self.mixers.append(
                nn.Conv1d(width, width, size, padding=size // 2, groups=width, bias=False)
            )
            self.blocks.append(
                nn.Sequential(
                    nn.LayerNorm(width, elementwise_affine=False),
                    *(nn.Linear(width, 2 * width), nn.SiLU(), nn.Dropout(config.dropout)),
                    *(nn.Linear(2 * width, width), nn.Dropout(config.dropout)),
                )
            )

    def forward(self, features):
        frames = self.entry(self.planes(features[:, None]).transpose(1, 2).flatten(2))
        for mixer, block in zip(self.mixers, self.blocks, strict=True):
            frames = frames + block(mixer(frames.transpose(1, 2)).transpose(1, 2))
        return self.head(nn.functional.layer_norm(frames, frames.shape[2:]))


class GruTwin(nn.Module):
    def __init__(self, config):
        super().__init__()
        units, widths = config.num_units, [config.num_units, *[2 * config.num_units] * 2]
        self.convolution, self.dropout = nn.Conv1d(BINS, units, 5, 3, 2), nn.Dropout(config.dropout)
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths)
        self.grus = nn.ModuleList(nn.GRU(w, units, bidirectional=True) for w in widths)
        self.head = nn.Linear(2 * units, CLASSES)

    def forward(self, features):
        frames = self.convolution(features.transpose(1, 2)).relu().permute(2, 0, 1)
        for norm, gru in zip(self.norms, self.grus, strict=True):
            frames = gru(self.dropout(norm(frames.flatten(0, 1)).view(frames.shape)))[0]
        return self.head(nn.functional.layer_norm(frames, frames.shape[2:])).transpose(0, 1)


def compare(name, config, twin, batch, time):
    random = np.random.default_rng(0)
    features = random.normal(size=(batch, time, BINS)).astype(np.float32)
    labels = random.integers(1, CLASSES, (batch, LABELS), dtype=np.int32)
    frontend = Frontend(FrontendConfig(sample_rate=16000), (0.0,) * BINS, (1.0,) * BINS)
    model = SpeechModel(frontend, config, {"text": Topology(tuple(map(str, range(CLASSES - 1))))})
    ours = AdamW([w.value for w in model.trainable_weights], weight_decay=0.05, clip_norm=5.0)
    signature = [tf.TensorSpec([None, None, BINS]), tf.TensorSpec([None], tf.int32)]

    @tf.function(input_signature=signature, autograph=False)
    def step(*inputs):
        with tf.GradientTape() as tape:
            logits, lengths = model(inputs, training=True)
            cost = tf.reduce_mean(ctc_loss(logits["text"], lengths, labels, [LABELS] * batch))
        return ours.apply(tape.gradient(cost, ours.weights), 1e-4, tf.math.is_finite(cost))

    theirs = torch.optim.AdamW(twin.parameters(), 1e-4, weight_decay=0.05, fused=True)

    def pytorch():
        theirs.zero_grad()
        scores = twin(torch.from_numpy(features)).log_softmax(2).transpose(0, 1)
        sizes = [len(scores)] * batch, [LABELS] * batch
        (
            nn.functional.ctc_loss(scores, torch.from_numpy(labels), *sizes, reduction="sum")
            / batch
        ).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 5.0)
        theirs.step()

    counts = sum(int(tf.size(w)) for w in ours.weights), sum(p.numel() for p in twin.parameters())
    assert abs(counts[0] / counts[1] - 1) < 0.002, counts  # PyTorch's GRU has two spare biases.
    inputs = tf.constant(features), tf.fill([batch], time)
    t = milliseconds({"ours": lambda: step(*inputs).numpy(), "torch": pytorch})
    row(name, f"{batch} x {time}", t["ours"], t["torch"], t["torch"] / t["ours"])


header("Encoder", "Batch x input frames", "tfasr, ms", "PyTorch, ms", "PyTorch / tfasr")
default, gru = EncoderConfig(), EncoderConfig(encoder="gru", num_layers=3, num_units=256)
compare("Default", default, ConvTwin(default), 8, 270)
compare("Default", default, ConvTwin(default), 16, 450)
compare("Convolution and 3 bidirectional GRUs of 256", gru, GruTwin(gru), 16, 450)
