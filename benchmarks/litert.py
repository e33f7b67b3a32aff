"""LiteRT files beside the SavedModel, on one thread, each in a process that has no tfasr.

Usage: python -m benchmarks.litert [WORKDIR]

With a recipe's work directory it uses that model and test set, and otherwise random weights.
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import header, row, run_measured, use_threads

use_threads(1, with_torch=False)

import tfasr
from benchmarks.speech import synthetic, utterances_of
from tfasr.config import DecodeConfig
from tfasr.inference import stored_decode_config
from tfasr.recipes._workdir import DEMO_CORPUS

RUNNER = Path(__file__).with_name("run_export.py")
LENGTHS = (0.1, 0.5, 10, 60)

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    if sys.argv[1:]:
        model, (waveforms, texts) = Path(sys.argv[1], "model"), utterances_of(sys.argv[1], "test")
    else:
        tfasr.data.prepare_corpus(DEMO_CORPUS, folder / "data")
        tfasr.models.save_model(
            tfasr.models.build_model(folder / "data"), model := folder / "model"
        )
        waveforms, texts = {str(n): synthetic(3, n)[0] for n in range(50)}, {}
    greedy = DecodeConfig(search="greedy", find_speech=False)
    recognizer = tfasr.inference.Recognizer(model, config=greedy, engine="keras")
    rate, everything = recognizer.sample_rate, np.concatenate(list(waveforms.values()))
    waveforms |= {f"{seconds} s": everything[: int(seconds * rate)] for seconds in LENGTHS}
    np.savez(folder / "audio.npz", **waveforms)
    np.savez(folder / "first.npz", first=next(iter(waveforms.values())))
    greedy_texts = dict(recognizer.transcribe_all(waveforms))
    searched_texts = greedy_texts
    if (stored := stored_decode_config(model)).search == "graph":
        searching = tfasr.inference.Recognizer(
            model, config=dataclasses.replace(stored, find_speech=False), engine="keras"
        )
        searched_texts = dict(searching.transcribe_all(waveforms))

    tfasr.export.export_saved_model(model, folder / "SavedModel")
    for weights in ("float32", "int8"):
        tfasr.export.export_litert(model, folder / f"LiteRT, {weights}", weights=weights)
    header("Export", "kB", "Real-time factor", "First result, s", "Texts as the model's", "WER, %")
    for name in ("SavedModel", "LiteRT, float32", "LiteRT, int8"):
        path = folder / name
        wanted = searched_texts if name == "SavedModel" else greedy_texts
        command = sys.executable, "-P", RUNNER, path
        first = min(run_measured(*command, folder / "first.npz")[0] for _ in range(2))
        printed = subprocess.run([*command, folder / "audio.npz"], capture_output=True, check=True)
        seconds, found = json.loads(printed.stdout)
        size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
        same = f"{sum(found[key] == text for key, text in wanted.items())} of {len(wanted)}"
        wer = tfasr.decoding.score(texts, {key: found[key] for key in texts}).wer if texts else ""
        row(
            name, size // 1000, seconds * rate / sum(map(len, waveforms.values())), first, same, wer
        )
