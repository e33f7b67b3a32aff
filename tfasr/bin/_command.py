"""What all commands share: help, logging, a quiet TensorFlow, and how they end."""

import ctypes
import importlib
import io
import logging
import os
import platform
import re
import signal
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from tfasr._errors import InputError, Interrupted
from tfasr._logging import quiet_standard_error
from tfasr._storage import protecting_inputs
from tfasr.bin._flags import Flags, UsageError

_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}
_LOST_WORKER = {"AbortedError", "CancelledError", "DeadlineExceededError", "UnavailableError"}


def execute(
    doc: str | None,
    flags: Flags,
    action: Callable[[list[str]], object],
    *,
    positional: bool = False,
) -> NoReturn:
    """Runs `action` with the positional arguments, and ends the process."""
    status = _run(doc, flags, action, positional)
    sys.stderr.flush()
    # All outputs are closed. A normal exit would run the destructors of tensorflow-io, which abort
    # after S3 was used, and wait for workers that may be gone.
    os._exit(status)


def _run(
    doc: str | None, flags: Flags, action: Callable[[list[str]], object], positional: bool
) -> int:
    arguments, status = sys.argv[1:], 0
    _log_to_standard_error()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Whatever the locale, as in the files we write.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        if _HELP.intersection(arguments):
            print(f"{doc}{flags.help()}")
        elif "--version" in arguments:
            print(f"tfasr {importlib.import_module('importlib.metadata').version('tfasr')}")
        else:
            with protecting_inputs():
                rest = flags.parse(arguments)
                if rest and not positional:
                    raise UsageError(f"`{rest[0]}` is not a flag; write --name=value.")
                action(rest)
        sys.stdout.flush()
    except UsageError as error:
        status = _fail(f"error: {error} See --help.", 2)
    except InputError as error:
        status = _fail(f"error: {error}", 1)
    except Interrupted as error:
        status = _fail(str(error), 128 + error.signal)
    except KeyboardInterrupt:
        status = _fail("Interrupted.", 128 + signal.SIGINT)
    except BrokenPipeError:
        status = 128 + signal.SIGPIPE
    except OSError as error:
        status = _fail(f"error: {error}", 1)
    except Exception as error:
        status = _fail(_explain(error), 1)
    return status


def import_tensorflow(*, gpu: bool = True) -> None:
    """Imports TensorFlow with our defaults, and without the noise that it prints at start-up.

    A job that gains nothing from a GPU passes `gpu=False`, and leaves it to the others.
    """
    if not gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    _keep_freed_memory()
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        return
    with quiet_standard_error():
        tensorflow = importlib.import_module("tensorflow")
        tensorflow.config.list_physical_devices()
    tensorflow.get_logger().setLevel(logging.CRITICAL)
    logging.getLogger("absl").setLevel(logging.ERROR)


def _keep_freed_memory() -> None:
    """glibc would return each step's tensors to the kernel and fault them in again in the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for setting, mebibytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(setting, mebibytes << 20)


def _explain(error: Exception) -> str:
    """Failures of the machine get a message. Anything else is a fault, and gets its traceback."""
    kind, message = type(error).__name__, str(getattr(error, "message", error))
    if kind in ("MemoryError", "ResourceExhaustedError"):
        return f"error: out of memory or disk space. {message[:300]}"
    if kind == "InvalidArgumentError" and (
        limit := re.search(r"Sequence \d+ has .*CELLS.", message)
    ):
        return f"error: {limit[0]}"
    if os.environ.get("TF_CONFIG") and kind in _LOST_WORKER:
        return "error: a worker was lost. Start all workers again to resume."
    return traceback.format_exc()


def _fail(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up for each line, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _log_to_standard_error() -> None:
    logger = logging.getLogger("tfasr")
    logger.handlers = [_StandardError()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
