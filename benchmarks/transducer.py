"""The transducer losses with their gradients, beside torchaudio's and transformers'. One thread.

torchaudio has only the RNN-T loss, and transformers only the TDT loss. Each ratio sets the faster
of the two against the slower of our two. Times are CPU times.
"""

import ctypes
import functools
import importlib.util
import re
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import header, row, use_threads

use_threads(1)

import tensorflow as tf
import torch
from transformers.loss.loss_tdt import tdt_loss

from tfasr.models.heads.transducer import _MARGIN_FRAMES as MARGIN_FRAMES
from tfasr.ops import cells_near_frames, ctc_label_frames, joiner_loss, transducer_loss

BATCH = 2
ROUNDS = 2
TDT = (0, 1, 2, 3, 4)


class Size(NamedTuple):
    """An utterance of LibriSpeech's mean length, 12 s, and the width of a joiner for it."""

    frames: int
    labels: int
    classes: int
    width: int


SIZES = Size(300, 180, 30, 320), Size(300, 55, 1025, 512), Size(150, 50, 8193, 640)


class Case(NamedTuple):
    """A joiner's operands, the targets, and the logits of a CTC head that agrees with them."""

    operands: list[np.ndarray]
    targets: list[np.ndarray]
    ctc_logits: np.ndarray


class Measured(NamedTuple):
    """One step's CPU time, how far it raises the process's memory, and its losses."""

    milliseconds: float
    megabytes: float
    losses: np.ndarray


def make_case(size: Size, durations: tuple[int, ...], *, trained: bool) -> Case:
    """A trained joiner says blank with probability 0.99, except in two frames for each label.

    It has one hidden unit for each label, and the other units add noise to the logits.
    """
    random = np.random.default_rng(0)
    time_, count, classes, width = size
    frames = random.normal(size=(BATCH, time_, width))
    predictions = random.normal(size=(BATCH, count + 1, width))
    labels = random.integers(1, classes, count)
    due = np.sort(random.choice(time_ - 2, count, replace=False))
    ctc_logits = random.normal(size=(BATCH, time_, classes))
    kernel = random.normal(size=(width, classes + len(durations))) / np.sqrt(width)
    bias = np.zeros(classes + len(durations))
    if trained:
        lead = np.log(100 * classes)
        frames[..., :count] = np.isin(np.arange(time_)[:, None] - due, (0, 1))
        predictions[..., :count] = np.eye(count + 1, count) - 1
        kernel[np.arange(count), labels] = 2 * lead
        bias[0] = ctc_logits[..., 0] = lead
        ctc_logits[:, due, labels] = 2 * lead
    targets = np.full(BATCH, time_), np.tile(labels, (BATCH, 1)), np.full(BATCH, count)
    return Case(
        [np.float32(values) for values in (frames, predictions, kernel, bias)],
        [np.int32(values) for values in targets],
        np.float32(ctc_logits),
    )


def our_step(loss: Callable[..., tf.Tensor], *inputs: object, trained: int) -> Callable[[], object]:
    """The losses, and the gradient of their mean by the first `trained` inputs."""
    tensors = [tf.constant(values) for values in inputs]

    @tf.function(autograph=False)
    def step(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors[:trained])
            losses = loss(*tensors)
            mean = tf.reduce_mean(losses)
        return losses, tape.gradient(mean, tensors[:trained])

    step(*tensors)  # The first call also optimises the graph.
    return lambda: step(*tensors)[0].numpy()


def peer_step(loss: Callable[..., torch.Tensor], *inputs: np.ndarray) -> Callable[[], object]:
    def step():
        losses = loss(*[torch.from_numpy(values).requires_grad_() for values in inputs])
        losses.mean().backward()
        return losses.detach().numpy()

    return step


def peer_loss(logits: torch.Tensor, case: Case, durations: tuple[int, ...]) -> torch.Tensor:
    lengths, labels, counts = map(torch.tensor, case.targets)
    if durations:
        parts = logits.split([logits.shape[3] - len(durations), len(durations)], dim=3)
        return tdt_loss(*parts, labels.long(), lengths, counts, 0, durations, reduction="none")
    from torchaudio.functional import rnnt_loss

    return rnnt_loss(logits, labels, lengths, counts, blank=0, reduction="none")


def peer_joiner(*operands: torch.Tensor) -> torch.Tensor:
    frames, predictions, kernel, bias = operands
    return torch.nn.functional.linear(
        torch.relu(frames[:, :, None] + predictions[:, None]), kernel.T, bias
    )


def memory_megabytes(process_field: str, pool_field: str) -> float:
    """TensorFlow's pool never shrinks, so what a step takes from it is added to the process's."""
    status = Path("/proc/self/status").read_text()
    kilobytes = int(re.search(rf"{process_field}:\s*(\d+)", status)[1])
    return kilobytes / 1024 + tf.config.experimental.get_memory_info("CPU:0")[pool_field] / 2**20


def measure(steps: Mapping[object, Callable[[], object]]) -> dict[object, Measured]:
    """The steps take turns. In the first round, memory that was freed is first given back."""
    times, megabytes, losses = {name: [] for name in steps}, {}, {}
    for name, step in steps.items():
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        tf.config.experimental.reset_memory_stats("CPU:0")
        before = memory_megabytes("VmRSS", "current")
        losses[name] = step()
        megabytes[name] = memory_megabytes("VmHWM", "peak") - before
    for _ in range(ROUNDS):
        for name, step in steps.items():
            start = time.process_time()
            step()
            times[name].append(1000 * (time.process_time() - start))
    return {n: Measured(statistics.median(times[n]), megabytes[n], losses[n]) for n in steps}


def compare_losses(size: Size, kind: str) -> tuple[int, ...]:
    """Prints a row, and returns the durations of the faster peer."""
    steps = {}
    for durations in ((), TDT):
        case = make_case(size, durations, trained=kind == "Trained")
        logits = peer_joiner(*map(torch.tensor, case.operands)).numpy()
        loss = functools.partial(transducer_loss, durations=durations)
        steps["ours", durations] = our_step(loss, logits, *case.targets, trained=1)
        if durations in PEERS:
            loss = functools.partial(peer_loss, case=case, durations=durations)
            steps["peer", durations] = peer_step(loss, logits)
    results = measure(steps)
    ours = [results["ours", durations].milliseconds for durations in ((), TDT)]
    peers = {durations: results["peer", durations].milliseconds for durations in PEERS}
    error = max(
        np.abs(results["ours", d].losses / results["peer", d].losses - 1).max() for d in PEERS
    )
    ratio = min(peers.values()) / max(ours)
    row(kind, describe(size), *ours, peers.get((), "-"), peers[TDT], ratio, f"{error:.0e}")
    return min(peers, key=peers.get)


def compare_joiners(size: Size, kind: str, peer_durations: tuple[int, ...]) -> None:
    def banded(frames, predictions, kernel, bias, ctc_logits, *targets):
        lengths, _, counts = targets
        label_frames = ctc_label_frames(ctc_logits, *targets)
        cells = cells_near_frames(
            label_frames, lengths, counts, time=size.frames, margin=MARGIN_FRAMES
        )
        return joiner_loss(frames, predictions, kernel, bias, *targets, durations=TDT, cells=cells)

    def peer(*operands):
        return peer_loss(peer_joiner(*operands), peer_case, peer_durations)

    case, peer_case = (make_case(size, d, trained=kind == "Trained") for d in (TDT, peer_durations))
    inputs = *case.operands, case.ctc_logits, *case.targets
    whole = functools.partial(joiner_loss, durations=TDT)
    ours, frozen, unpruned, theirs = measure(
        {
            "ours": our_step(banded, *inputs, trained=4),
            "frozen": our_step(banded, *inputs, trained=2),
            "unpruned": our_step(whole, *case.operands, *case.targets, trained=4),
            "peer": peer_step(peer, *peer_case.operands),
        }
    ).values()
    row(
        *(kind, f"{describe(size)}, {size.width}"),
        *(result.milliseconds for result in (ours, frozen, unpruned, theirs)),
        theirs.milliseconds / ours.milliseconds,
        *(ours.megabytes, theirs.megabytes, theirs.megabytes / ours.megabytes),
    )


def describe(size: Size) -> str:
    return f"{size.frames}, {size.labels}, {size.classes}"


PEERS = [(), TDT] if importlib.util.find_spec("torchaudio") else [TDT]
if () not in PEERS:
    print("torchaudio is not installed, so the only peer is transformers.\n")
CASES = [(size, kind) for size in SIZES for kind in ("Flat", "Trained")]
header(
    *("Logits", "Frames, labels, classes", "RNN-T, ms", "TDT, ms", "torchaudio, ms"),
    *("transformers, ms", "Faster peer / slower of ours", "Loss difference"),
)
faster_peers = [compare_losses(*case) for case in CASES]
print()
header(
    *("Logits", "Frames, labels, classes, width", "tfasr, ms", "Frozen joiner, ms"),
    *("Whole lattice, ms", "Peer, ms", "Peer / tfasr", "tfasr, MB", "Peer, MB", "Peer / tfasr"),
)
for case, faster_peer in zip(CASES, faster_peers, strict=True):
    compare_joiners(*case, faster_peer)
