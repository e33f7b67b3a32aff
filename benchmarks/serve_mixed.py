"""Thousands of mixed requests to tfasr_serve, of which a tenth are bad.

Usage: python -m benchmarks.serve_mixed MODEL [AUDIO] [--requests=5000]

Every good request must get what the library gives for its audio, every bad one its own error, and
the server's memory must stay flat. Without the folder AUDIO, the speech is synthetic.
"""

import argparse
import collections
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
from websockets.sync.client import connect

import tfasr
from benchmarks.harness import header, row
from benchmarks.serving import HEADERS, PATH, RATE, Served, encoded, form, pcm, serving, utterances

CLIENTS = 16
ROUNDS = 10
RECORDINGS = 40
MAX_UPLOAD_MB = 4
MAX_SECONDS = 100
MESSAGE_BYTES = 32000
HOTWORDS = ["Pittsburgh", "seven", "Zanzibar", "eleven"]
MOST_GROWTH_MB = 10  # Over the second half of the run.


class Recording:
    """One utterance as several files, each with the library's result."""

    def __init__(self, samples: np.ndarray, recognizer: tfasr.inference.Recognizer) -> None:
        self.files = [encoded(samples, format) for format in ("WAV", "FLAC", "OGG", "MP3")]
        self.results = [recognizer.recognize(content) for content in self.files]
        self.prompt = ", ".join(np.random.default_rng(len(samples)).permutation(HOTWORDS))
        self.prompted_text = recognizer.transcribe(self.files[0], hotwords=[self.prompt])
        self.pcm = pcm(samples)
        listener = recognizer.listen()
        live_samples = tfasr.formats.read_audio(
            encoded(np.frombuffer(self.pcm, "<i2")), sample_rate=recognizer.sample_rate
        )
        self.live_text = " ".join(
            part.text for part in listener.accept(live_samples) + listener.finish()
        )


class Requests:
    """Each kind of request takes a recording and one of its files, and says if all went well."""

    def __init__(self, server: Served, long_speech: np.ndarray) -> None:
        self._server = server
        self._long = form(encoded(long_speech))
        self._too_large = form(bytes((MAX_UPLOAD_MB + 1) * 1_000_000))
        self._too_long = form(encoded(np.zeros((MAX_SECONDS + 1) * RATE), "FLAC"))

    def json(self, recording: Recording, n: int) -> bool:
        return json.loads(self._reply(recording.files[n]))["text"] == recording.results[n].text

    def text(self, recording: Recording, n: int) -> bool:
        reply = self._reply(recording.files[n], response_format="text")
        return reply == recording.results[n].text + "\n"

    def subtitles(self, recording: Recording, n: int) -> bool:
        format = "vtt" if n % 2 else "srt"
        reply = self._reply(recording.files[n], response_format=format)
        return reply == recording.results[n].formatted(format, "")

    def word_times(self, recording: Recording, n: int) -> bool:
        fields = {"response_format": "verbose_json", "timestamp_granularities[]": "word"}
        words = json.loads(self._reply(recording.files[n], **fields))["words"]
        return words == [word._asdict() for word in recording.results[n].words]

    def streamed(self, recording: Recording, n: int) -> bool:
        last_event = self._reply(recording.files[n], stream="true").rpartition("data: ")[2]
        return json.loads(last_event)["text"] == recording.results[n].text

    def prompted(self, recording: Recording, n: int) -> bool:
        reply = self._reply(recording.files[0], prompt=recording.prompt)
        return json.loads(reply)["text"] == recording.prompted_text

    def live(self, recording: Recording, n: int) -> bool:
        starts = range(0, len(recording.pcm), MESSAGE_BYTES)
        messages = [recording.pcm[start : start + MESSAGE_BYTES] for start in starts]
        texts = []
        with connect(self._server.live_url, proxy=None) as websocket:
            websocket.send(json.dumps({"config": {"sample_rate": RATE}}))
            for message in [*messages, '{"eof" : 1}']:
                websocket.send(message)
                texts.append(json.loads(websocket.recv()).get("text"))
        return " ".join(filter(None, texts)) == recording.live_text

    def no_audio(self, recording: Recording, n: int) -> bool:
        return self._server.post(form(recording.prompt.encode() * 1000))[0] == 400

    def cut_short(self, recording: Recording, n: int) -> bool:
        content = recording.files[n]
        return self._server.post(form(content[: len(content) // 2]))[0] == 400

    def too_large(self, recording: Recording, n: int) -> bool:
        return self._server.post(self._too_large)[0] == 413

    def too_long(self, recording: Recording, n: int) -> bool:
        return self._server.post(self._too_long)[0] == 413

    def left_while_sending(self, recording: Recording, n: int) -> None:
        with closing(self._server.connect()) as connection:
            headers = {**HEADERS, "Content-Length": str(len(self._long))}
            connection.request("POST", PATH, self._long[: len(self._long) // 2], headers)

    def left_while_waiting(self, recording: Recording, n: int) -> None:
        with closing(self._server.connect()) as connection:
            connection.request("POST", PATH, self._long, HEADERS)
            time.sleep(0.05 * n)

    def left_live_stream(self, recording: Recording, n: int) -> None:
        with connect(self._server.live_url, proxy=None) as websocket:
            websocket.send(recording.pcm[:MESSAGE_BYTES])
            websocket.close_socket()

    def _reply(self, content: bytes, **fields: str) -> str:
        status, reply = self._server.post(form(content, **fields))
        if status != 200:
            sys.exit(f"A good request failed: {reply}")
        return reply


GOOD = ("json", "text", "subtitles", "word_times", "streamed", "prompted", "live")
DAMAGED_OR_TOO_LARGE = ("no_audio", "cut_short", "too_large", "too_long")
ABANDONED = ("left_while_sending", "left_while_waiting", "left_live_stream")


def plan(count: int, recordings: list[Recording], seed: int) -> list[tuple[str, Recording, int]]:
    """The kind, the recording and the file of each request in a round."""
    random = np.random.default_rng(seed)
    kinds = [*random.choice(DAMAGED_OR_TOO_LARGE + ABANDONED, count // 10)]
    kinds += [*random.choice(GOOD, count - len(kinds))]
    return [
        (str(kind), recordings[random.integers(len(recordings))], int(random.integers(4)))
        for kind in random.permutation(kinds)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("audio", nargs="?")
    parser.add_argument("--requests", type=int, default=5000)
    arguments = parser.parse_args()
    speech = list(itertools.islice(utterances(arguments.audio), RECORDINGS))
    recognizer = tfasr.inference.Recognizer(arguments.model)
    recordings = [Recording(samples, recognizer) for samples in speech]
    outcomes: collections.Counter[tuple[str, bool | None]] = collections.Counter()
    megabytes = []
    limits = f"--max_upload_mb={MAX_UPLOAD_MB}", f"--max_seconds={MAX_SECONDS}"
    with serving(arguments.model, *limits) as server, ThreadPoolExecutor(CLIENTS) as clients:
        requests = Requests(server, np.resize(np.concatenate(speech), 60 * RATE))

        def send(request: tuple[str, Recording, int]) -> tuple[str, bool | None]:
            kind, recording, n = request
            return kind, getattr(requests, kind)(recording, n)

        header("Requests", "Server's memory, MB", "Open files", "CPU s")
        for seed in range(ROUNDS):
            outcomes.update(clients.map(send, plan(arguments.requests // ROUNDS, recordings, seed)))
            while server.metric("tfasr_clients"):
                time.sleep(0.05)
            megabytes.append(server.metric("process_resident_memory_bytes") / 1e6)
            files = round(server.metric("process_open_fds"))
            row(outcomes.total(), megabytes[-1], files, server.cpu_seconds())

    print()
    header("Kind", "Requests", "Wrong")
    for kind in GOOD + DAMAGED_OR_TOO_LARGE:
        row(kind, outcomes[kind, True] + outcomes[kind, False], outcomes[kind, False])
    for kind in ABANDONED:
        row(kind, outcomes[kind, None], "")
    if any(is_right is False for _, is_right in outcomes):
        sys.exit("Some replies were wrong.")
    growth = megabytes[-1] - max(megabytes[: ROUNDS // 2])
    if growth > MOST_GROWTH_MB:
        sys.exit(f"The server's memory grew by {growth:.0f} MB in the second half.")


if __name__ == "__main__":
    main()
