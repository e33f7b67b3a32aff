"""tfasr_transcribe on a corpus that is joined into one recording, and on noise.

Usage: python -m benchmarks.long_recording MODEL CORPUS MINUTES NOISE_FOLDER

The recording has pauses of 0.1 to 10 s of room tone, and each utterance is up to 20 dB quieter. If
it is shorter than MINUTES, it begins again, and that part is not scored. `benchmarks.accuracy`
scores the same utterances one by one.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import header, row, run_measured
from benchmarks.speech import RATE, room_tone
from tfasr.audio.folders import audio_files
from tfasr.audio.reading import read_audio
from tfasr.decoding import score
from tfasr.formats.corpora import read_corpus
from tfasr.inference import Recognizer

model, corpus, minutes, noise_folder = sys.argv[1:5]
(utterances,) = read_corpus(corpus).splits.values()
random = np.random.default_rng(0)

texts, parts = [], []
for number in random.permutation(len(utterances)):
    samples = read_audio(utterances[number].audio, sample_rate=RATE)
    texts.append(utterances[number].text)
    pause_seconds, gain = random.uniform(0.1, 10), np.float32(10 ** random.uniform(-1, 0))
    parts += [gain * room_tone(samples, RATE, int(pause_seconds * RATE), number), gain * samples]
spans = np.cumsum(list(map(len, parts))).reshape(-1, 2) / RATE
joined = np.concatenate(parts)
joined = np.resize(joined, max(len(joined), int(float(minutes) * 60 * RATE)))

with tempfile.TemporaryDirectory() as scratch:
    soundfile.write(recording := Path(scratch, "joined.flac"), joined, RATE)
    flags = f"--model={model}", "--format=json", f"--output_dir={scratch}/out"
    _, megabytes = run_measured("tfasr_transcribe", *flags, recording)
    words = json.loads(Path(scratch, "out/joined.json").read_bytes())["words"]
words = [word for word in words if word["start"] < spans[-1, 1]]
middles = np.array([(word["start"] + word["end"]) / 2 for word in words])
is_inside = (spans[:, :1] <= middles) & (middles <= spans[:, 1:])  # [utterances, words]
text = " ".join(word["word"] for word in words)
result = score({"all": " ".join(texts)}, {"all": text}, normalize="english")

header("Minutes", "Peak memory, MB", "WER, %", "Deleted", "Inserted")
row(len(joined) / RATE / 60, megabytes, result.wer, result.deletions, result.insertions)
shares = is_inside.sum(axis=1) / [len(text.split()) for text in texts]
print(f"\nOf {len(texts)} utterances, the worst has {shares.min():.0%} of its number of words.")
print(f"{(~is_inside.any(axis=0)).sum()} of {len(middles)} words lie outside all utterances.")

noises = {str(path): path for path in audio_files(Path(noise_folder))}
recognized = [word for _, text in Recognizer(model).transcribe_all(noises) for word in text.split()]
print(f"{len(recognized)} words in {len(noises)} clips of noise: {' '.join(recognized)}")
