"""Short runs of each trainer as a process, for tests of crashes and of several workers."""

import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time

import numpy as np
import tensorflow as tf

from tfasr.training import checkpoints

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tfasr.training", __name__])
_ENCODER = ("--num_layers=1", "--num_units=16", "--input_channels=4", "--batch_size=4")
TRAINERS = {
    "ctc": ("train_ctc", *_ENCODER, "--epochs=6"),
    "transducer": ("train_transducer", *_ENCODER, "--joiner_units=16", "--epochs=6"),
    "sequence": ("train_sequence", *_ENCODER, "--epochs=6"),
    # The rate is so high that some epochs are undone.
    "dnn": (
        *("train_dnn", "--num_layers=1", "--num_units=16", "--batch_size=40", "--num_iter=6"),
        *("--shuffle_frames=400", "--learning_rate=0.5"),
    ),
}


class Process:
    """A command in a process of its own, which is forked from one that has imported TensorFlow."""

    def __init__(self, arguments, environment=None, devices=1):
        self._log = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        settings = list(map(str, arguments)), {**os.environ, **(environment or {})}, devices
        self._process = _FORKS.Process(target=_run, args=(self._log.name, *settings), daemon=True)
        self._process.start()

    def signal(self, number=signal.SIGKILL):
        if self._process.is_alive():
            os.kill(self._process.pid, number)

    def wait_for_step(self, folder, step):
        while newest_step(folder) < step:
            assert self._process.is_alive(), self._log.read()
            time.sleep(0.005)

    def finish(self, status=0):
        """Returns its messages."""
        self._process.join(200)
        self.signal()
        messages = self._log.read()
        assert self._process.exitcode == status and "Traceback" not in messages, messages
        return messages


def _run(log, arguments, environment, devices):
    os.dup2(os.open(log, os.O_WRONLY), 2)
    os.environ.update(environment)
    if devices > 1:
        parts = [tf.config.LogicalDeviceConfiguration()] * devices
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    sys.argv = arguments
    importlib.import_module(f"tfasr.bin._{arguments[0]}").main()


def newest_step(folder):
    return max((int(path.stem[5:]) for path in folder.glob("checkpoints/step-*.npz")), default=0)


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
