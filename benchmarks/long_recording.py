"""A pretrained model on utterances one by one, on the same ones joined, and on noise.

Usage: python -m benchmarks.long_recording MODEL CORPUS MINUTES NOISE_FOLDER

The recording has pauses of 0.1 to 10 s of room tone, and each utterance is up to 20 dB quieter.
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row
from benchmarks.speech import room_tone
from tfasr.decoding import score
from tfasr.formats.audio.reading import audio_files, read_audio
from tfasr.formats.corpora import read_corpus
from tfasr.inference import Recognizer

model, corpus, minutes, noise_folder = sys.argv[1:5]
(utterances,) = read_corpus(corpus).splits.values()
recognizer, random = Recognizer(model), np.random.default_rng(0)
rate = recognizer.sample_rate

clips, texts, parts = {}, {}, []
for number in random.permutation(len(utterances)):
    if sum(map(len, parts)) >= float(minutes) * 60 * rate:
        break
    utterance = utterances[number]
    clips[utterance.id] = samples = read_audio(utterance.audio, sample_rate=rate)
    texts[utterance.id] = utterance.text
    pause_seconds, gain = 10 ** random.uniform(-1, 1), np.float32(10 ** random.uniform(-1, 0))
    parts += [gain * room_tone(samples, rate, int(pause_seconds * rate), number), gain * samples]
spans = np.cumsum(list(map(len, parts))).reshape(-1, 2) / rate

whole = recognizer.recognize(np.concatenate(parts))
middles = np.array([(word.start + word.end) / 2 for word in whole.words])
is_inside = (spans[:, :1] <= middles) & (middles <= spans[:, 1:])  # [utterances, words]
reference = {"all": " ".join(texts.values())}
alone = " ".join(text for _, text in recognizer.transcribe_all(clips))

header("Input", "WER, %", "Deleted", "Inserted")
for name, text in (("One by one", alone), (f"Joined, {spans[-1, 1]:.0f} s", whole.text)):
    result = score(reference, {"all": text}, normalize="english")
    row(name, result.wer, result.deletions, result.insertions)
shares = is_inside.sum(axis=1) / [len(text.split()) for text in texts.values()]
print(f"\nOf {len(texts)} utterances, the worst has {shares.min():.0%} of its number of words.")
print(f"{(~is_inside.any(axis=0)).sum()} of {len(middles)} words lie outside all utterances.")

noises = {str(path): path for path in audio_files(Path(noise_folder))}
heard = [word for _, text in recognizer.transcribe_all(noises) for word in text.split()]
print(f"{len(heard)} words in {len(noises)} clips of noise: {' '.join(heard)}")
