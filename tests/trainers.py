"""Short runs of each trainer as a process, for tests of crashes and of several workers."""

import subprocess
import time

import numpy as np

from tests.support import command_line
from tfasr.training import _checkpoints as checkpoints

_ENCODER = ("--num_layers=1", "--num_units=16", "--input_channels=4", "--batch_size=4")
TRAINERS = {
    "ctc": ("train_ctc", *_ENCODER, "--epochs=6"),
    "sequence": ("train_sequence", *_ENCODER, "--epochs=6"),
    # The rate is so high that some epochs are undone.
    "dnn": (
        *("train_dnn", "--num_layers=1", "--num_units=16", "--batch_size=40", "--num_iter=6"),
        *("--shuffle_frames=400", "--learning_rate=0.5"),
    ),
}


def start(arguments, **options):
    return subprocess.Popen(command_line(*arguments), stderr=subprocess.PIPE, text=True, **options)


def finish(process, status=0):
    try:
        messages = process.communicate(timeout=200)[1]
    finally:
        process.kill()
    assert process.returncode == status and "Traceback" not in messages, messages
    return messages


def newest_step(folder):
    return max((int(path.stem[5:]) for path in folder.glob("checkpoints/step-*.npz")), default=0)


def wait_for_step(process, folder, step):
    while newest_step(folder) < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)


def assert_same_state(first, second, atol=0):
    """Compares the weights, the optimiser's state and the costs of two finished runs."""
    a, b = (checkpoints.read_newest(str(folder / "checkpoints")) for folder in (first, second))
    assert a.values.keys() == b.values.keys()
    for name, values in a.values.items():
        np.testing.assert_allclose(values, b.values[name], rtol=atol, atol=atol, err_msg=name)
    for ours, theirs in zip(a.progress.history, b.progress.history, strict=True):
        for name in ("train", "dev"):
            np.testing.assert_allclose(ours[name]["cost"], theirs[name]["cost"], rtol=atol or 1e-7)
            assert ours[name].get("per") == theirs[name].get("per")
