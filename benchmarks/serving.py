"""A server in a process of its own, and clients for it, for the benchmarks of tfasr_serve."""

import http.client
import io
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import soundfile
from prometheus_client.parser import text_string_to_metric_families

import tfasr

RATE = 16000
PATH = "/v1/audio/transcriptions"
HEADERS = {"Content-Type": "multipart/form-data; boundary=tfasr-benchmark"}
TIMEOUT_SECONDS = 600


def command(name: str, *arguments: object) -> list[str]:
    """One of our commands, from the sources that this process has imported."""
    code = f"from tfasr.bin._{name} import main; main()"
    return [sys.executable, "-c", code, *map(str, arguments)]


class Served:
    """A server on the loopback address."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.live_url = f"ws://127.0.0.1:{port}"

    def connect(self) -> http.client.HTTPConnection:
        """The standard library's client leaves the cores to the server."""
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def post(self, body: bytes) -> tuple[int, str]:
        """The status and the text of the reply."""
        with closing(self.connect()) as connection:
            connection.request("POST", PATH, body, HEADERS)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    @contextmanager
    def streamed(self, body: bytes) -> Iterator[None]:
        """Waits for the first event of a streamed reply, and leaves when the block ends."""
        with closing(self.connect()) as connection:
            connection.request("POST", PATH, body, HEADERS)
            with connection.getresponse() as reply:
                if reply.status != 200:
                    sys.exit(reply.read().decode())
                yield

    def metric(self, name: str) -> float:
        """The sum over its labels."""
        with closing(self.connect()) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        return sum(each.value for f in families for each in f.samples if each.name == name)

    def cpu_seconds(self) -> float:
        """Of the server's process, so far."""
        return self.metric("process_cpu_seconds_total")


@contextmanager
def serving(model: object, *flags: str) -> Iterator[Served]:
    """Starts tfasr_serve. It must stop cleanly, and log no failure."""
    words = command("serve", f"--model={model}", "--port=0", *flags)
    environment = {**os.environ, "TFASR_API_KEY": ""}
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            while not (line := process.stderr.readline()).startswith("Listening"):
                print(line, end="", file=sys.stderr)
                if not line:
                    sys.exit("The server did not start.")
            yield Served(int(line.rpartition(":")[2]))
        finally:
            process.terminate()
            log = process.communicate()[1]
    if process.returncode or "failed" in log:
        sys.exit(f"The server ended with status {process.returncode}:\n{log}")


def form(content: bytes, **fields: str) -> bytes:
    """The body of a request."""
    parts = {f'name="{name}"': value.encode() for name, value in fields.items()}
    parts['name="file"; filename="audio"'] = content
    body = b""
    for names, value in parts.items():
        body += f"--tfasr-benchmark\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode()
        body += value + b"\r\n"
    return body + b"--tfasr-benchmark--\r\n"


def encoded(samples: np.ndarray, format: str = "WAV") -> bytes:
    """A file of these samples."""
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format=format)
    return file.getvalue()


def pcm(samples: np.ndarray) -> bytes:
    """The samples as a live stream has them."""
    return (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()


def utterances(audio: str | None) -> Iterator[np.ndarray]:
    """The recordings in a folder, or else the synthetic speech of the demo's test set."""
    if audio:
        for path in sorted(Path(audio).rglob("*")):
            if path.suffix.lower() in (".flac", ".mp3", ".ogg", ".sph", ".wav"):
                yield tfasr.formats.read_audio(path, sample_rate=RATE)
        return
    corpus = Path(tfasr.__file__).with_name("recipes") / "demo"
    recordings = {}
    for entry in map(json.loads, (corpus / "test.jsonl").read_text().splitlines()):
        name = entry["audio_filepath"]
        if name not in recordings:
            recordings[name] = tfasr.formats.read_audio(corpus / name, sample_rate=RATE)
        start = round(entry["offset"] * RATE)
        yield recordings[name][start : start + round(entry["duration"] * RATE)]
