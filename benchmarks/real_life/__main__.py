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

import functools

import numpy as np

from benchmarks.real_life.command import parsed_arguments, print_figures
from benchmarks.real_life.material import RATE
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


arguments = parsed_arguments(__doc__)
system = (peer_system if arguments.peer else own_system)(arguments.model)
print_figures(arguments, {scenario.__name__: scenario for scenario in SCENARIOS}, system)
