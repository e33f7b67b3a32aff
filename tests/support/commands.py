"""Ways to run the commands and other programs."""

import contextlib
import importlib
import io
import logging
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def command_line(name, *arguments):
    return [str(Path(sys.executable).with_name(f"tfasr_{name}")), *map(str, arguments)]


def run(name, *arguments, status=0, cwd="."):
    """Runs a command in this process, which saves starting TensorFlow again."""
    output, messages = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    logger = logging.getLogger("tfasr")
    with (
        mock.patch.object(sys, "argv", [name, *map(str, arguments)]),
        mock.patch.object(os, "_exit", sys.exit),
        mock.patch.dict(os.environ),
        mock.patch.multiple(logger, handlers=[], propagate=True, level=logger.level),
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(messages),
        contextlib.chdir(cwd),
        pytest.raises(SystemExit) as ended,
    ):
        importlib.import_module(f"tfasr.bin._{name}").main()
    logger.setLevel(logger.level)  # Clears the cached levels.
    printed = output.buffer.getvalue().decode(errors="replace")
    return _checked(
        subprocess.CompletedProcess(name, ended.value.code, printed, messages.getvalue()), status
    )


def run_process(name, *arguments, status=0, **options):
    options = {"text": True, "timeout": 400, "capture_output": True, **options}
    return _checked(subprocess.run(command_line(name, *arguments), **options), status)


def _checked(result, status):
    assert result.returncode == status and "Traceback" not in str(result.stderr), result.stderr
    return result


def shell(command, **options):
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
