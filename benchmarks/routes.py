"""Each way to deploy a recipe's model, on its test set, one utterance at a time on one thread.

Usage: python -m benchmarks.routes WORKDIR

The SavedModel and the LiteRT file run in processes that have no tfasr. Times are CPU seconds, after
the model has loaded. The server's include HTTP and reading WAV, but not its client.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soxr

from benchmarks.harness import header, row, use_threads

use_threads(1, with_torch=False)

import tfasr
from benchmarks import serving
from benchmarks.speech import utterances_of

RUNNER = Path(__file__).with_name("run_export.py")
Result = tuple[float, dict[str, str]]  # The CPU seconds, and the texts by id.


def served(bundle: Path) -> Result:
    """Posts each utterance as a WAV file."""
    files = {k: serving.encoded(soxr.resample(v, rate, serving.RATE)) for k, v in waveforms.items()}
    with serving.serving(bundle, "--threads=1") as server:
        server.post(serving.form(next(iter(files.values()))))
        start = server.cpu_seconds()
        replies = {key: server.post(serving.form(content))[1] for key, content in files.items()}
        seconds = server.cpu_seconds() - start
    return seconds, {key: json.loads(reply)["text"] for key, reply in replies.items()}


def in_python(bundle: Path) -> Result:
    """Calls `Recognizer.transcribe` for each utterance."""
    recognizer = tfasr.inference.Recognizer(bundle, threads=1)
    recognizer.transcribe(next(iter(waveforms.values())))
    start = time.process_time()
    texts = {key: recognizer.transcribe(samples) for key, samples in waveforms.items()}
    return time.process_time() - start, texts


def without_tfasr(export: Path) -> Result:
    """Runs a SavedModel or a LiteRT file."""
    np.savez(audio := export.with_name("audio.npz"), **waveforms)
    command = sys.executable, "-P", RUNNER, export, audio
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


if len(sys.argv) != 2:
    sys.exit(__doc__)
workdir = Path(sys.argv[1])
model = workdir / "model"
waveforms, references = utterances_of(sys.argv[1], "test")
rate = tfasr.inference.Recognizer(model).sample_rate
speech_seconds = sum(map(len, waveforms.values())) / rate
print(f"The recipe's WER is {json.loads((workdir / 'results.json').read_text())['wer']:.2f}%.\n")

with tempfile.TemporaryDirectory() as scratch:
    bundle, saved_model, litert = (Path(scratch, name) for name in ("bundle", "saved", "litert"))
    tfasr.export.export_bundle(model, bundle)
    tfasr.export.export_saved_model(model, saved_model)
    tfasr.export.export_litert(model, litert, weights="int8")
    header("Route", "WER, %", "MB", "CPU seconds for a second of audio")
    for name, run, path in (
        ("Server", served, bundle),
        ("Bundle in Python", in_python, bundle),
        ("SavedModel", without_tfasr, saved_model),
        ("LiteRT file, int8", without_tfasr, litert),
    ):
        seconds, texts = run(path)
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        row(name, tfasr.decoding.score(references, texts).wer, size / 1e6, seconds / speech_seconds)
