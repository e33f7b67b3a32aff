"""Synthesises the primers that hold Parakeet to a language. It needs espeak-ng."""

import subprocess

import numpy as np
import soundfile

from tfasr.families.parakeet.languages import PRIMER_FOLDER, PRIMER_TEXTS
from tfasr.formats import read_audio

RATE = 16000
VOICES = {"en": "en-us", "fr": "fr-fr"}

PRIMER_FOLDER.mkdir(exist_ok=True)
for language, text in PRIMER_TEXTS.items():
    voice = VOICES.get(language, language)
    wav = subprocess.check_output(["espeak-ng", "-v", voice, "--stdout", text])
    samples = read_audio(wav, sample_rate=RATE)
    sound = np.flatnonzero(np.abs(samples) > 0.01)
    path = PRIMER_FOLDER / f"{language}.opus"
    soundfile.write(path, samples[sound[0] : sound[-1]], RATE, "OPUS", format="OGG")
