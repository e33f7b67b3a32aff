"""The filterbank and an epoch of the input pipeline, beside Kaldi's filterbank."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from benchmarks.harness import header, milliseconds, row, use_threads

use_threads(1, with_torch=False)

from benchmarks.speech import read_speech
from tfasr.config import AugmentConfig, recipe_defaults
from tfasr.data.batches import Position, Replica
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.data.sequences import SequenceBatches
from tfasr.formats import read_audio
from tfasr.frontend import fbank

ALL_CORES = sorted(os.sched_getaffinity(0))
RECIPE = recipe_defaults(hours=10)


def on_cores(count: int, call):
    """Confines all threads of this process, and so its children, while `call` runs."""

    def confined():
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), ALL_CORES[:count])
        call()

    return confined


def batches_of(dataset: Dataset, augment: AugmentConfig) -> SequenceBatches:
    seconds = RECIPE.train.batch_seconds
    return SequenceBatches(
        dataset.train, dataset.frontend, batch_seconds=seconds, augment=augment, seed=0
    )


def epoch(source: SequenceBatches, cores: int):
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(cores)  # The pipeline reads it when it is built.
    batches = source.dataset(lambda: source.plans(Position(1), Replica()))
    return on_cores(cores, lambda: [batch.lengths for batch in batches])


def padding(source: SequenceBatches) -> float:
    plan = source.plan(1)
    return 1 - plan.lengths.sum() / sum(len(b) * plan.lengths[b].max() for b in plan.batches)


if not (kaldi := shutil.which("compute-fbank-feats", path=os.environ.get("TFASR_KALDI_BIN"))):
    print("Skipped: it needs Kaldi on the PATH, or TFASR_KALDI_BIN.")
    sys.exit()
with tempfile.TemporaryDirectory() as folder:
    dataset = Dataset(read_speech(folder))
    rate, rows = dataset.frontend.rate, dataset.train.rows
    paths = [f"{folder}/{number}.wav" for number in range(len(rows))]
    for path, utterance in zip(paths, rows, strict=True):
        soundfile.write(path, read_waveform(utterance), rate)
    Path(folder, "wav.scp").write_text("".join(f"u{n} {p}\n" for n, p in enumerate(paths)))
    command = [kaldi, "--dither=0", "--num-mel-bins=40", f"scp:{folder}/wav.scp", "ark:/dev/null"]

    def filterbank():
        for path in paths:
            fbank(read_audio(path, sample_rate=rate), sample_rate=rate, num_mel_bins=40)

    calls = {
        "Kaldi's filterbank": on_cores(
            1, lambda: subprocess.run(command, capture_output=True, check=True)
        ),
        "tfasr's filterbank": on_cores(1, filterbank),
    }
    augmentations = {"the trainers'": AugmentConfig(), "the recipe's": RECIPE.augment}
    for name, augment in augmentations.items():
        for cores in (1, 2):
            calls[f"Pipeline with {name} augmentation, on {cores}"] = epoch(
                batches_of(dataset, augment), cores
            )
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    times, duration = milliseconds(calls, rounds=3), dataset.train.lengths.sum() / rate
    header(f"{duration / 60:.0f} minutes of audio", "ms", "Times real time", "Time / Kaldi's")
    for name, time in times.items():
        row(name, time, 1000 * duration / time, time / times["Kaldi's filterbank"])
    print()
    for name, augment in augmentations.items():
        share = padding(batches_of(dataset, augment))
        print(f"With {name} augmentation, {share:.1%} of the frames are padding.")
