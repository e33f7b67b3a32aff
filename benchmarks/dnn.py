"""Training the default DNN from shards, beside the same network in PyTorch on batches in memory."""

import tempfile
import time

import numpy as np

from benchmarks.harness import header, milliseconds, row, use_threads

use_threads()

import tensorflow as tf
import torch

from tfasr.config import DnnConfig, DnnTrainConfig
from tfasr.data import prepare_tables
from tfasr.data.batches import Feed, Position
from tfasr.data.frame_data import from_directory
from tfasr.formats import write_table
from tfasr.models.building import new_dnn
from tfasr.training._optimizer import AdamW
from tfasr.training._steps import stepping
from tfasr.training._task import Task
from tfasr.training.dnn import frame_batches

STEPS = 40
waits = []


def timed_next(feed, plain=Feed.next):
    start = time.perf_counter()
    batch = plain(feed)
    waits.append(time.perf_counter() - start)
    return batch


def pytorch_epoch():
    layers = []
    for width in (5 * 257, 1024, 1024):
        layers += [torch.nn.Linear(width, 1024), torch.nn.ReLU(), torch.nn.Dropout(0.2)]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(1024, 2 * 257))
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    batches = [(torch.randn(256, 5 * 257), torch.randn(256, 2 * 257)) for _ in range(STEPS)]

    def epoch():
        for inputs, targets in batches:
            optimizer.zero_grad()
            ((network(inputs) - targets).square().sum() / 512).backward()
            optimizer.step()

    return epoch


with tempfile.TemporaryDirectory() as folder:
    random = np.random.default_rng(0)
    write_table(f"ark:{folder}/x", ((f"u{n}", random.normal(size=(256, 257))) for n in range(200)))
    prepare_tables(folder, features=f"ark:{folder}/x", targets=[f"ark:{folder}/x"] * 2)
    data = from_directory(folder)
    model = new_dnn(data, DnnConfig())
    task = Task(model, frame_batches(model, data.train, DnnTrainConfig(), 0, False), None, {}, {})
    adam = AdamW.for_model(model)
    Feed.next = timed_next
    with stepping(task, tf.distribute.get_strategy(), task.train, Position(), adam) as stepper:
        calls = {
            "ours": lambda: [stepper.step(1e-3) for _ in range(STEPS)],
            "torch": pytorch_epoch(),
        }
        t = milliseconds(calls)
header("tfasr, frames/s", "PyTorch, frames/s", "tfasr / PyTorch", "Waiting for input, %")
rates = [256_000 * STEPS / t[name] for name in calls]
row(*rates, rates[0] / rates[1], 1e5 * np.mean(waits[STEPS:]) * STEPS / t["ours"])
