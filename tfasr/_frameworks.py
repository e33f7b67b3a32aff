"""Loads TensorFlow only for the jobs that need it, and says how to get it where it is absent."""

import ctypes
import functools
import importlib
import importlib.util
import logging
import os
import platform
import sys
from collections.abc import Iterable

from tfasr._errors import InputError
from tfasr._logging import quiet_standard_error

_NEEDS_FULL_INSTALL = (
    "needs TensorFlow, which the small install lacks. For the full install, run `pip install .` "
    "in a clone of tfasr, in a new environment."
)
_QUIET_LOG_LEVEL = "3"
# The numbers of glibc's settings, from malloc.h, and their values in mebibytes.
_MALLOC_SETTINGS = {"trim threshold": (-1, 256), "top pad": (-2, 64), "mmap threshold": (-3, 32)}


def configure_tensorflow(*, gpu: bool = True) -> None:
    """Sets the commands' defaults, which take effect if TensorFlow is loaded later.

    A job that gains nothing from a GPU passes `gpu=False`, and leaves it to the others.
    """
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", _QUIET_LOG_LEVEL)
    os.environ["KERAS_BACKEND"] = "tensorflow"


def require_tensorflow(job: str) -> None:
    """Loads TensorFlow for a job, which is named in the error if that is not installed."""
    if not _has_tensorflow():
        raise InputError(f"{job} {_NEEDS_FULL_INSTALL}")
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != _QUIET_LOG_LEVEL:
        return
    with quiet_standard_error():
        tensorflow = importlib.import_module("tensorflow")
        tensorflow.config.list_physical_devices()
    tensorflow.get_logger().setLevel(logging.CRITICAL)
    logging.getLogger("absl").setLevel(logging.ERROR)


def import_tensorflow(*, gpu: bool = True) -> None:
    """Loads TensorFlow with the commands' defaults, and without the noise of its start."""
    configure_tensorflow(gpu=gpu)
    keep_freed_memory()
    require_tensorflow("This command")


def explain_missing_tensorflow(packages: Iterable[str]) -> None:
    """Where TensorFlow is absent, an import of one of these packages says how to get it."""
    sys.meta_path.insert(0, _ImportGuard(frozenset(packages)))


class _ImportGuard:
    """A finder that finds nothing, and so leaves each import that it allows to the others."""

    def __init__(self, packages: frozenset[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._packages and not _has_tensorflow():
            raise ImportError(f"{name} {_NEEDS_FULL_INSTALL}", name=name)


def _has_tensorflow() -> bool:
    return bool(sys.modules.get("tensorflow") or importlib.util.find_spec("tensorflow"))


def keep_freed_memory() -> None:
    """glibc would return each step's tensors to the kernel and fault them in again in the next."""
    if _has_glibc():
        for setting, mebibytes in _MALLOC_SETTINGS.values():
            ctypes.CDLL(None).mallopt(setting, mebibytes << 20)


@functools.cache
def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
