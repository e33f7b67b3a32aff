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

# A process inherits its parent's peak memory, so the parent of a measured one has to be small.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def use_threads(count: int = CORES, *, with_torch: bool = True) -> None:
    """Loads the frameworks as the commands do, with the same number of threads for each."""
    os.environ["TF_NUM_INTRAOP_THREADS"] = os.environ["TF_NUM_INTEROP_THREADS"] = str(count)
    import_tensorflow()
    if with_torch:
        # PyTorch loads Triton, which is for GPUs and crashes in a process that has TensorFlow.
        sys.modules["triton"] = None
        import torch

        torch.set_num_threads(count)


def milliseconds(
    calls: Mapping[str, Callable[[], object]],
    rounds: int = 5,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """The median time of each call. They take turns, so that noise falls on all alike."""
    repeats, times = {}, {name: [] for name in calls}
    for name, call in calls.items():
        call()
        repeats[name] = max(int(0.15 / seconds(call, clock)), 1)
    for _ in range(rounds):
        for name, call in calls.items():
            measured = [seconds(call, clock) for _ in range(repeats[name])]
            times[name].append(statistics.median(measured))
    return {name: 1000 * statistics.median(measured) for name, measured in times.items()}


def seconds(call: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    """The time of one call."""
    start = clock()
    call()
    return clock() - start


def run_measured(*command: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a process. `tfasr_*` names one of our commands."""
    words = list(map(str, command))
    if words[0].startswith("tfasr_"):
        words[0] = str(Path(sys.executable).with_name(words[0]))
    done = subprocess.run([sys.executable, "-c", _MEASURE, *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    elapsed, kibibytes = map(float, done.stdout.split())
    return elapsed, kibibytes / 1024


def header(*titles: str) -> None:
    """Begins a Markdown table."""
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    """Prints a row, with floats to three digits."""
    texts = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
