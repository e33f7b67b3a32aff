"""The time until a command has answered, beside importing TensorFlow.

The first result is that of a bundle: TFASR_BENCH_BUNDLE, or else the tiny one in tests/stored.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import header, row

STORED = Path(__file__).parents[1] / "tests/stored"
BUNDLE = Path(os.environ.get("TFASR_BENCH_BUNDLE") or STORED / "3/bundle").resolve()
ROUNDS = 3
TENSORFLOW = ("python", "-c", "import tensorflow")
# Each command, with the status that it must end with.
COMMANDS = {
    TENSORFLOW: 0,
    ("tfasr_transcribe", "--model=bundle", "short.wav"): 0,
    ("tfasr_score", "--ref=text", "--hyp=text"): 0,
    ("tfasr_priors", "--alignments=ark:labels", "--num_labels=3", "--output=counts"): 0,
    ("tfasr_lm", "--text=text", "--output=lm.arpa"): 0,
    ("tfasr_recipe", "--help"): 0,
    ("tfasr_recipe", "--workdir=run", "--dropout=2"): 1,
    ("tfasr_train_ctc", "--data=missing", "--save_dir=run"): 1,
    ("tfasr_transcribe", "--model=missing", "missing.wav"): 1,
}


def measure(command: tuple[str, ...], folder: str) -> tuple[float, float, float]:
    """The seconds, the CPU seconds and the peak megabytes of one run."""
    words = [Path(sys.executable).with_name(command[0]), *command[1:]]
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, cwd=folder, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != COMMANDS[command]:
        sys.exit(f"`{' '.join(command)}` ended with status {process.returncode}.")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "text").write_text("a one two\nb three\n")
    Path(folder, "labels").write_text("a 0 1 2\n")
    Path(folder, "bundle").symlink_to(BUNDLE)
    Path(folder, "short.wav").symlink_to(STORED / "2/ab.wav")
    # The commands take turns, so that noise falls on all alike.
    rounds = [{command: measure(command, folder) for command in COMMANDS} for _ in range(ROUNDS)]

medians = {}
for command in COMMANDS:
    columns = zip(*(measured[command] for measured in rounds), strict=True)
    medians[command] = [statistics.median(column) for column in columns]
header("Command", "Seconds", "Of TensorFlow's", "CPU seconds", "Of TensorFlow's", "Peak MB")
import_seconds, import_cpu_seconds, _ = medians[TENSORFLOW]
for command, (seconds, cpu_seconds, megabytes) in medians.items():
    shares = seconds / import_seconds, cpu_seconds / import_cpu_seconds
    row(f"`{shlex.join(command)}`", seconds, shares[0], cpu_seconds, shares[1], megabytes)
