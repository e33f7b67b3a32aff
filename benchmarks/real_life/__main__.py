"""Usage: python -m benchmarks.real_life MODEL DATA dev|test [--peer] [SCENARIO...]

DATA is a folder with:

    dev-clean/, test-clean/   LibriSpeech
    common_voice/LANGUAGE/    `validated.tsv` and `clips/` of Common Voice 6.1
    calls/                    `audio/` and `text/` of SpokenWOZ
    meetings/                 the excerpts of AMI in pyannote.audio's `tests/data`
    digits/                   the Free Spoken Digit Dataset
    noise/train/, noise/test/ ESC-10

Make choices on `dev`, and score `test` once. With `--peer`, MODEL is a name for transformers, which
runs on each whole recording, and is given no language and no hotwords.
"""

import argparse
import functools
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row
from benchmarks.real_life.material import RATE, Material
from benchmarks.real_life.scenarios import SCENARIOS, System
from tfasr.inference import Recognizer, Transcript


def own_system(model: str) -> System:
    """Returns tfasr on one thread."""
    recognizer = Recognizer(model, threads=1)
    return lambda samples, **options: recognizer.recognize(samples.astype(np.float32), **options)


def peer_system(model: str) -> System:
    """Returns transformers' greedy search in float32."""
    import torch
    import transformers

    torch.set_num_threads(1)
    processor = transformers.AutoProcessor.from_pretrained(model)
    network = transformers.AutoModelForTDT.from_pretrained(model).eval()

    @functools.cache
    def text_of(content: bytes) -> str:
        samples = np.frombuffer(content, np.float32).copy()
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt")
        with torch.inference_mode():
            tokens = network.generate(**inputs, max_new_tokens=10_000).sequences
        return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    def recognize(samples: np.ndarray, **_: object) -> Transcript:
        mix = samples.reshape(len(samples), -1).mean(axis=1, dtype=np.float32)
        return Transcript(text_of(mix.tobytes()))

    return recognize


parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("model")
parser.add_argument("data", type=Path)
parser.add_argument("part", choices=("dev", "test"))
parser.add_argument("scenarios", nargs="*")
parser.add_argument("--peer", action="store_true")
arguments = parser.parse_intermixed_args()
by_name = {scenario.__name__: scenario for scenario in SCENARIOS}
if unknown := set(arguments.scenarios) - set(by_name):
    parser.error(f"There is no scenario {unknown.pop()}. Choose from {', '.join(by_name)}.")

system = (peer_system if arguments.peer else own_system)(arguments.model)
header("Scenario", "Figure", "Value")
for name in arguments.scenarios or by_name:
    start = time.process_time()
    figures = by_name[name](Material(arguments.data, arguments.part), system)
    for figure, value in {**figures, "CPU seconds": time.process_time() - start}.items():
        row(name, figure, float(value))
