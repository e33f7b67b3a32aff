"""Feature extraction beside Kaldi's, and the speed and memory of transcription, on one thread."""

import os
import shutil
import subprocess
import tempfile

import numpy as np
import soundfile

from benchmarks.harness import header, milliseconds, row, run_measured, use_threads

use_threads(1, with_torch=False)

import tensorflow as tf

from tfasr.automata import Topology
from tfasr.config import DecodeConfig, EncoderConfig, FrontendConfig
from tfasr.formats import read_audio
from tfasr.formats._corpora import read_corpus
from tfasr.frontend import fbank
from tfasr.frontend._frontend import Frontend
from tfasr.inference import Recognizer
from tfasr.models._directory import save_model
from tfasr.models._speech_model import SpeechModel
from tfasr.recipes._workdir import DEMO_CORPUS

RATE = 16000
speech = [read_audio(u.audio, sample_rate=RATE) for u in read_corpus(DEMO_CORPUS).splits["test"]]
duration = sum(map(len, speech)) / RATE

with tempfile.TemporaryDirectory() as folder:
    paths = [f"{folder}/{number}.wav" for number in range(len(speech))]
    for path, samples in zip(paths, speech, strict=True):
        soundfile.write(path, samples, RATE)
    # The speed of a greedy search does not depend on the weights, so they are left untrained.
    frontend = Frontend(FrontendConfig(sample_rate=RATE), (0.0,) * 40, (3.0,) * 40)
    save_model(SpeechModel(frontend, EncoderConfig(), {"text": Topology(tuple("abc "))}), folder)
    recognizer = Recognizer(folder, config=DecodeConfig(search="greedy"))
    features = tf.function(
        lambda samples: fbank(samples, sample_rate=RATE, num_mel_bins=40),
        input_signature=[tf.TensorSpec([None])],
    )
    calls = {
        "Transcription, greedy": lambda: [recognizer.transcribe(path) for path in paths],
        "Filterbank, tfasr": lambda: [features(read_audio(p, sample_rate=RATE)) for p in paths],
    }
    if kaldi := shutil.which("compute-fbank-feats", path=os.environ.get("TFASR_KALDI_BIN")):
        command = [kaldi, "--dither=0", "--num-mel-bins=40", "scp:-", "ark:-"]
        listing = "".join(f"u{number} {path}\n" for number, path in enumerate(paths)).encode()
        calls["Filterbank, Kaldi"] = lambda: subprocess.run(
            command, input=listing, capture_output=True, check=True
        )
    header(f"{len(paths)} WAV files, {duration:.0f} s", "ms", "Real-time factor")
    for name, time in milliseconds(calls, rounds=3).items():
        row(name, time, f"{time / 1000 / duration:.5f}")

    print()
    header("tfasr_transcribe on one file", "Seconds", "Peak memory, MB")
    for minutes in (5, 60):
        soundfile.write(paths[0], np.resize(np.concatenate(speech), minutes * 60 * RATE), RATE)
        row(f"{minutes} minutes", *run_measured("tfasr_transcribe", f"--model={folder}", paths[0]))
