"""tfasr_serve's throughput and delays beside tfasr_transcribe, and the live streams that it holds.

Usage: python -m benchmarks.serve [--files MODEL AUDIO COUNT]... [--live MODEL [AUDIO]]
           [--streams COUNT...] [FLAG...]

--files sends the first COUNT recordings of the folder AUDIO as WAV. --live takes a causal model;
without AUDIO, it hears synthetic digits. Any other FLAG, such as --search=greedy, goes to its
server. With no flag, the tiny bundle of tests/stored gets synthetic files. The clients run on the
same cores as the server.
"""

import argparse
import asyncio
import itertools
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from benchmarks.harness import header, row
from benchmarks.serving import RATE, Served, command, encoded, form, pcm, serving, utterances

TINY_BUNDLE = Path(__file__).parents[1] / "tests/stored/3/bundle"
CLIENTS = (1, 4, 16)
LONG_FILE_SECONDS = 3600
REQUESTS_BESIDE_A_LONG_FILE = 5
STREAMS = (50, 100, 150, 200, 300)
STREAM_SECONDS = 8
START_SECONDS = 1.12  # Streams begin within this time, the longest chunk of a Nemotron model.
MESSAGE_SECONDS = 0.2  # As in Vosk's example clients.
# A stream that the server cannot hold falls further behind with each message.
MOST_LIVE_DELAY_SECONDS = 0.5


def transcribed(model: str, files: list[bytes]) -> tuple[list[str], float, float]:
    """tfasr_transcribe's texts, and its seconds and CPU seconds once its model is loaded."""
    # It is timed from inside, so that its imports and its loading are left out exactly.
    code = (
        "import sys, time, tfasr.inference as inference\n"
        "recognize_all = inference.Recognizer.recognize_all\n"
        "def timed(*arguments, **options):\n"
        "    start, cpu = time.perf_counter(), time.process_time()\n"
        "    yield from recognize_all(*arguments, **options)\n"
        "    times = time.perf_counter() - start, time.process_time() - cpu\n"
        "    print('times', *times, file=sys.stderr)\n"
        "inference.Recognizer.recognize_all = timed\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate(files):
            Path(folder, f"{number:06}.wav").write_bytes(content)
        words = command("transcribe", f"--model={model}", folder)
        words[2] = code + words[2]
        result = subprocess.run(words, capture_output=True, text=True, check=True)
    texts = [line.partition(" ")[2] for line in result.stdout.splitlines()]
    times = next(line for line in result.stderr.splitlines() if line.startswith("times "))
    seconds, cpu_seconds = map(float, times.split()[1:])
    return texts, seconds, cpu_seconds


def timed_request(server: Served, body: bytes) -> tuple[str, float]:
    start = time.perf_counter()
    status, reply = server.post(body)
    if status != 200:
        sys.exit(reply)
    return json.loads(reply)["text"], time.perf_counter() - start


def measure_files(model: str, audio: str | None, count: int) -> None:
    recordings = list(itertools.islice(utterances(audio), count))
    files = [encoded(samples) for samples in recordings]
    bodies = [form(content) for content in files]
    audio_seconds = sum(map(len, recordings)) / RATE
    wanted, command_seconds, command_cpu_seconds = transcribed(model, files)
    print(f"\n{model}: {len(files)} files, {audio_seconds:.0f} s of audio.\n")
    header(
        "Clients",
        "Audio s per s",
        "Of tfasr_transcribe's",
        "Median delay, s",
        "95th percentile, s",
        "CPU s per audio s",
        "Same text",
    )
    speed = audio_seconds / command_seconds
    row("tfasr_transcribe", speed, 1.0, "", "", command_cpu_seconds / audio_seconds, "")
    with serving(model) as server:
        for clients in CLIENTS:
            cpu_start, start = server.cpu_seconds(), time.perf_counter()
            with ThreadPoolExecutor(clients) as threads:
                results = list(threads.map(timed_request, itertools.repeat(server), bodies))
            seconds = time.perf_counter() - start
            cpu_seconds = server.cpu_seconds() - cpu_start
            texts, delays = zip(*results, strict=True)
            same = sum(text == other for text, other in zip(texts, wanted, strict=True))
            row(
                clients,
                audio_seconds / seconds,
                command_seconds / seconds,
                *np.percentile(delays, [50, 95]).tolist(),
                cpu_seconds / audio_seconds,
                f"{same} of {len(files)}",
            )
        measure_beside_long_file(server, recordings, bodies[:REQUESTS_BESIDE_A_LONG_FILE])


def measure_beside_long_file(
    server: Served, recordings: list[np.ndarray], bodies: list[bytes]
) -> None:
    """The long file's client leaves once the short requests are done."""
    alone = [timed_request(server, body)[1] for body in bodies]
    hour = np.resize(np.concatenate(recordings), LONG_FILE_SECONDS * RATE)
    with server.streamed(form(encoded(hour), stream="true")):
        beside = [timed_request(server, body)[1] for body in bodies]
        left_at = time.perf_counter()
    while server.metric("tfasr_clients"):
        time.sleep(0.02)
    print(
        f"\n{len(bodies)} short requests take {np.median(alone):.3f} s alone, and beside an hour's "
        f"file {np.median(beside):.3f} s (median) and at most {max(beside):.3f} s. Work on that "
        f"file ends {time.perf_counter() - left_at:.2f} s after its client has left."
    )


async def stream_delays(url: str, content: bytes, start: float) -> list[float]:
    """Speaks in real time. A delay counts from when a message was due to when it was answered."""
    size, delays = 2 * round(MESSAGE_SECONDS * RATE), []
    async with connect(url, proxy=None, ping_interval=None) as websocket:
        await websocket.send(json.dumps({"config": {"sample_rate": RATE}}))
        messages = [content[offset : offset + size] for offset in range(0, len(content), size)]
        for number, message in enumerate([*messages, '{"eof" : 1}']):
            due = start + number * MESSAGE_SECONDS
            await asyncio.sleep(due - time.perf_counter())
            await websocket.send(message)
            if "error" in json.loads(await websocket.recv()):
                sys.exit("A live stream failed.")
            delays.append(time.perf_counter() - due)
    return delays


async def live_delays(url: str, speech: np.ndarray, streams: int) -> np.ndarray:
    """Each stream has its own part of the speech, and its own moment to begin."""
    random, length = np.random.default_rng(0), STREAM_SECONDS * RATE
    offsets = random.integers(len(speech) - length, size=streams)
    contents = [pcm(speech[offset : offset + length]) for offset in offsets]
    starts = time.perf_counter() + 1 + random.uniform(0, START_SECONDS, streams)
    calls = map(stream_delays, itertools.repeat(url), contents, starts)
    return np.concatenate(await asyncio.gather(*calls))


def measure_live(counts: list[int], flags: list[str], model: str, audio: str | None = None) -> None:
    speech = np.concatenate(list(itertools.islice(utterances(audio), 100)))
    print(f"\n{model}: live streams of {STREAM_SECONDS} s, in messages of {MESSAGE_SECONDS} s.\n")
    header("Streams", "Median delay, s", "95th percentile, s", "Worst, s", "CPU s per audio s")
    held = 0
    with serving(model, f"--max_streams={max(counts)}", *flags) as server:
        # The first large runs of a network wait for their memory.
        asyncio.run(live_delays(server.live_url, speech, counts[0]))
        for streams in counts:
            cpu_start = server.cpu_seconds()
            delays = asyncio.run(live_delays(server.live_url, speech, streams))
            cpu_share = (server.cpu_seconds() - cpu_start) / (streams * STREAM_SECONDS)
            median, high, worst = np.percentile(delays, [50, 95, 100]).tolist()
            row(streams, median, high, worst, cpu_share)
            if high > MOST_LIVE_DELAY_SECONDS:
                break
            held = streams
    print(f"\nIt holds {held} streams with 95% of replies within {MOST_LIVE_DELAY_SECONDS} s.")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--files", nargs=3, action="append", default=[])
    parser.add_argument("--live", nargs="+", action="append", default=[])
    parser.add_argument("--streams", nargs="+", type=int, default=STREAMS)
    arguments, flags = parser.parse_known_args()
    if not (arguments.files or arguments.live):
        measure_files(str(TINY_BUNDLE), None, 100)
    for model, audio, count in arguments.files:
        measure_files(model, audio, int(count))
    for model_and_audio in arguments.live:
        measure_live(arguments.streams, flags, *model_and_audio)


if __name__ == "__main__":
    main()
