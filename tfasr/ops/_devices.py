"""Keeps TensorFlow from reporting the absence of a GPU as an error."""

import os
from pathlib import Path

import tensorflow as tf

from tfasr._logging import quiet_standard_error


def find_devices_quietly() -> None:
    """TensorFlow prints a CUDA error when it first looks for GPUs and there are none.

    Where there may be one, nothing is done: a real error shows, and the program can still choose
    its devices through the environment.
    """
    has_gpu = any(Path("/dev").glob("nvidia[0-9]*")) or Path("/dev/dxg").exists()  # dxg: WSL.
    if not has_gpu or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        with quiet_standard_error():
            tf.config.list_physical_devices()
