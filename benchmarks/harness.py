"""Timing and printing for all benchmarks."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from tfasr._frameworks import import_tensorflow

DATA = Path(os.environ.get("TFASR_TEST_DATA") or Path(__file__).parents[2] / "shared/data")

CORES = len(os.sched_getaffinity(0))
RUN = os.environ.get("TFASR_BENCH_RUN")  # The work directory of a recipe on LibriSpeech.


def use_threads(count: int = CORES, *, with_torch: bool = True) -> None:
    """Loads the frameworks as the commands do, with the same number of threads for each."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["TF_NUM_INTEROP_THREADS"] = str(count)
    import_tensorflow()
    if with_torch:
        import torch

        torch.set_num_threads(count)


def milliseconds(calls: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """The median time of each call. They take turns, so that noise falls on all alike."""
    repeats, times = {}, {name: [] for name in calls}
    for name, call in calls.items():
        call()
        repeats[name] = max(int(0.15 / seconds(call)), 1)
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(statistics.median(seconds(call) for _ in range(repeats[name])))
    return {name: 1000 * statistics.median(measured) for name, measured in times.items()}


def seconds(call: Callable[[], object]) -> float:
    """The time of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run_measured(*command: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a process. `tfasr_*` names one of our commands."""
    words = list(map(str, command))
    if words[0].startswith("tfasr_"):
        words[0] = str(Path(sys.executable).with_name(words[0]))
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    if status:
        sys.exit(messages.decode())
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def header(*titles: str) -> None:
    """Begins a Markdown table."""
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    """Prints a row, with floats to three digits."""
    texts = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
