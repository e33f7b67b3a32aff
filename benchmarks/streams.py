"""What a live stream of a Nemotron model costs, by the number of streams that run together.

Usage: python -m benchmarks.streams MODEL [--look_ahead 0.48] [--threads 0] [--streams 1 20 40]

Each stream has a thread and a listener of one Recognizer, and gives it speech as fast as it is
taken, with a partial result after each message. The streams in real time follow from the elapsed
time, and so need idle cores. Those for each core follow from the CPU time, which other programs
change less. `benchmarks.serve --live` measures the delays of streams that speak in real time.
"""

import argparse
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.harness import header, row
from benchmarks.serving import RATE, utterances
from tfasr.inference import Listener, Recognizer

WARM_UP_SECONDS = 6  # Until then, attention's memory is not full.
MEASURED_SECONDS = 5.6  # A whole number of chunks at each look-ahead.
MESSAGE_SECONDS = 0.2


def speak(listener: Listener, samples: np.ndarray) -> None:
    size = round(MESSAGE_SECONDS * RATE)
    for start in range(0, len(samples), size):
        listener.accept(samples[start : start + size])
        listener.partial()


def measure(recognizer: Recognizer, speech: np.ndarray, streams: int) -> None:
    warm_up, length = WARM_UP_SECONDS * RATE, round(MEASURED_SECONDS * RATE)
    offsets = np.random.default_rng(0).integers(warm_up, len(speech) - length, size=streams)
    listeners = [recognizer.listen() for _ in offsets]
    with ThreadPoolExecutor(streams) as threads:
        list(threads.map(speak, listeners, [speech[n - warm_up : n] for n in offsets]))
        cpu_start, start = time.process_time(), time.perf_counter()
        list(threads.map(speak, listeners, [speech[n : n + length] for n in offsets]))
        cpu_seconds, seconds = time.process_time() - cpu_start, time.perf_counter() - start
    audio_seconds = streams * MEASURED_SECONDS
    row(streams, audio_seconds / seconds, cpu_seconds / audio_seconds, audio_seconds / cpu_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("--look_ahead", type=float, default=0.48)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 4, 20, 40])
    arguments = parser.parse_args()
    recognizer = Recognizer(
        arguments.model, look_ahead=arguments.look_ahead, threads=arguments.threads
    )
    speech = np.concatenate(list(itertools.islice(utterances(None), 100)))
    header(
        "Streams together",
        "Streams in real time, by elapsed time",
        "CPU s per audio s",
        "Streams for each core, by CPU time",
    )
    for streams in arguments.streams:
        measure(recognizer, speech, streams)


if __name__ == "__main__":
    main()
