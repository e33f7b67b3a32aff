"""A recipe's utterances one by one, and joined into one recording: whole, and live.

Usage: python -m benchmarks.joined WORKDIR dev|test
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, use_threads

use_threads(1, with_torch=False)

from benchmarks.speech import utterances_of, with_pauses
from tfasr.decoding import score
from tfasr.inference import Recognizer

waveforms, texts = utterances_of(*sys.argv[1:3])
recognizer = Recognizer(Path(sys.argv[1], "model"))
rate = recognizer.sample_rate
recording, times = with_pauses(list(waveforms.values()), rate)
whole = recognizer.recognize(recording)
inside = [((times[:, 0] <= w.start) & (w.end <= times[:, 1])).any() for w in whole.words]

header("Input", "WER, %", "Words inside an utterance, %")
row("One by one", score(texts, dict(recognizer.transcribe_all(waveforms))).wer, "")
joined = score({"all": " ".join(texts.values())}, {"all": whole.text})
row(f"Joined, {len(recording) / rate:.0f} s", joined.wer, 100 * float(np.mean(inside)))

listener, pieces = recognizer.listen(), np.split(recording, range(1600, len(recording), 1600))
results = [result for piece in pieces for result in listener.accept(piece)] + listener.finish()
print(f"\nLive gives the same words: {' '.join(r.text for r in results) == whole.text}")

listener, minutes = recognizer.listen(), []
for _ in range(60):  # The same minute each time, so that their costs can be compared.
    start = time.process_time()
    for piece in np.split(np.resize(recording, 60 * rate), 600):
        listener.accept(piece)
    minutes.append(time.process_time() - start)
print(f"An hour's first minute costs {minutes[0]:.2f} s, and its last {minutes[-1]:.2f} s.")
