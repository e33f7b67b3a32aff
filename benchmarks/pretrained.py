"""Greedy transcription by wav2vec2-base-960h, beside transformers. It downloads that model."""

import functools
import sys
import tempfile

import numpy as np

from benchmarks.harness import CORES, header, milliseconds, row, use_threads

use_threads(int(sys.argv[1]) if sys.argv[1:] else CORES)

import torch
import transformers
from tfasr.inference._network import Network

import tfasr
from benchmarks.speech import RATE, utterance_of

NAME = "facebook/wav2vec2-base-960h"

transformers.logging.set_verbosity_error()
processor = transformers.AutoProcessor.from_pretrained(NAME)
peer = transformers.AutoModelForCTC.from_pretrained(NAME).eval().requires_grad_(False)
with tempfile.TemporaryDirectory() as folder:
    tfasr.pretrained.import_model(NAME, folder)
    recognizer = tfasr.inference.Recognizer(folder)
    network = Network(tfasr.models.load_model(folder))


@torch.inference_mode()
def peer_log_probs(samples: np.ndarray) -> torch.Tensor:
    inputs = processor(samples, sampling_rate=RATE, return_tensors="pt").input_values
    return peer(inputs.to(peer.dtype)).logits.log_softmax(-1)[0]


def peer_text(samples: np.ndarray) -> str:
    return processor.decode(peer_log_probs(samples).argmax(-1))


waveforms = [utterance_of(seconds) for seconds in (2, 7, 16)]
header("Seconds of speech", "tfasr, ms", "transformers, ms", "transformers / tfasr")
for samples in waveforms:
    calls = {"ours": recognizer.transcribe, "peer": peer_text}
    times = milliseconds({name: functools.partial(call, samples) for name, call in calls.items()})
    row(len(samples) / RATE, times["ours"], times["peer"], times["peer"] / times["ours"])

ours = np.concatenate([network.run(samples)["text"] for samples in waveforms])
single = np.concatenate(list(map(peer_log_probs, waveforms)))
peer.double()
double = np.concatenate(list(map(peer_log_probs, waveforms)))
print()
header("Log probabilities of", "Against", "Largest difference", "Mean difference")
for names, difference in {
    ("tfasr", "transformers"): np.abs(ours - single),
    ("tfasr", "transformers in float64"): np.abs(ours - double),
    ("transformers", "transformers in float64"): np.abs(single - double),
}.items():
    row(*names, float(difference.max()), float(difference.mean()))
