"""A tiny corpus in which each phone is a tone, and ways to run the commands."""

import contextlib
import importlib
import io
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import kaldiio
import numpy as np
import pytest
import soundfile

from tfasr.config import AugmentConfig, EncoderConfig
from tfasr.formats import write_table

RATE = 8000
TONES = {"A": 400, "B": 900, "C": 1600, "D": 2600}
LEXICON = {"ab": "A B", "cd": "C D", "bad": "B A D"}
PHONE_SECONDS, PAUSE_SECONDS = 0.12, 0.15
TINY = EncoderConfig(num_layers=1, num_units=16)
NO_AUGMENTATION = AugmentConfig(speed_range=0, frequency_masks=0, time_masks_per_second=0)


def speak(text, seed=0, rate=RATE):
    random = np.random.default_rng(seed)
    pause, times = np.zeros(int(PAUSE_SECONDS * rate)), np.arange(int(PHONE_SECONDS * rate)) / rate
    parts = [pause]
    for word in text.split():
        for phone in LEXICON[word].split():
            parts.append(
                0.3 * np.sin(2 * np.pi * TONES[phone] * random.uniform(0.97, 1.03) * times)
            )
        parts.append(pause)
    samples = np.concatenate(parts)
    return (samples + random.normal(0, 0.003, len(samples))).astype(np.float32)


def write_tone_corpus(folder, sizes=(40, 5, 6)):
    random = np.random.default_rng(0)
    (folder / "wav").mkdir(parents=True)
    (folder / "lexicon.txt").write_text("".join(f"{w} {p}\n" for w, p in LEXICON.items()))
    for split, size in zip(("train", "dev", "test"), sizes, strict=False):
        entries = []
        for number in range(size):
            text = " ".join(random.choice(list(LEXICON), random.integers(1, 4)))
            path = f"wav/{split}{number}.wav"
            soundfile.write(folder / path, speak(text, random.integers(1 << 30)), RATE)
            entries.append({"key": path, "text": text, "speaker": f"{split}-{number % 5}"})
        write_manifest(folder / f"{split}.jsonl", entries)
    return folder


def write_tables(folder, utterances=30):
    """Frames of three values, with targets of each kind that follow from them."""
    random = np.random.default_rng(0)
    inputs = {
        f"u{n:02}": random.normal(5, 2, (1 + 3 * n, 3)).astype("f") for n in range(utterances)
    }
    kaldiio.save_ark(f"{folder}/inputs.ark", inputs, scp=f"{folder}/inputs.scp")
    write_table(
        f"ark,t:{folder}/double.ark", [(k, 2 * v[:, :2]) for k, v in reversed(inputs.items())]
    )
    write_table(
        f"ark:{folder}/mask.ark", [(k, (v[:, :1] > 5).astype("f")) for k, v in inputs.items()]
    )
    kaldiio.save_ark(f"{folder}/ali.ark", {k: v.argmax(1).astype("i") for k, v in inputs.items()})
    return inputs, {
        "features": f"scp:{folder}/inputs.scp",
        "targets": [f"ark:{folder}/double.ark", f"ark:{folder}/mask.ark"],
        "alignments": [f"ark:cat {folder}/ali.ark |"],
    }


def write_manifest(path, entries):
    path.write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def read_manifest(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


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
