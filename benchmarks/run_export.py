"""Prints the CPU seconds and the texts of an export for some inputs, as JSON.

Usage: python run_export.py EXPORT INPUTS.npz
"""

import itertools
import json
import sys
import time
from pathlib import Path

import numpy as np

sys.modules["tfasr"] = None  # Any import of it now fails.
if Path(sys.argv[1]).is_dir():
    import tensorflow as tf

    model = tf.saved_model.load(sys.argv[1])

    def transcribe(samples: np.ndarray) -> str:
        name = "waveform" if samples.ndim == 1 else "features"
        inputs = {name: tf.constant(samples[None]), "lengths": tf.constant([len(samples)])}
        return model.signatures["serving_default"](**inputs)["text"].numpy()[0].decode()

else:
    sys.modules["tensorflow"] = None
    from ai_edge_litert.interpreter import Interpreter

    serve = Interpreter(sys.argv[1], num_threads=1).get_signature_runner("serving_default")
    symbols = json.loads(Path(f"{sys.argv[1]}.json").read_bytes())["symbols"]

    def transcribe(samples: np.ndarray) -> str:
        path = serve(waveform=samples[None])["log_probs"][0].argmax(axis=1)
        return " ".join("".join(symbols[k] for k, _ in itertools.groupby(path)).split())


waveforms = dict(np.load(sys.argv[2]))
transcribe(next(iter(waveforms.values()))[:8000])
start = time.process_time()
texts = {key: transcribe(samples) for key, samples in waveforms.items()}
print(json.dumps([time.process_time() - start, texts]))
