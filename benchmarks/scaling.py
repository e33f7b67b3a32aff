"""Time and peak memory of preparing and of training an epoch, as the corpus grows tenfold."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, header, row, run_measured
from tfasr.formats.corpora import read_corpus


def measure(entries: list[dict], count: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "train.jsonl").open("w") as manifest:
            for n in range(count):
                manifest.write(json.dumps({**entries[n % len(entries)], "id": f"u{n}"}) + "\n")
        figures = run_measured("tfasr_prepare", f"--corpus={folder}", f"--output={folder}/data")
        training = f"--data={folder}/data", f"--save_dir={folder}/run", "--epochs=1"
        figures += run_measured("tfasr_train_ctc", *training, "--sortagrad_epochs=0")
    row(f"{count:,}", *figures)
    return list(figures)


if not (DATA / "an4").exists():
    print("Skipped: it needs AN4 in TFASR_TEST_DATA.")
    sys.exit()
an4 = read_corpus(DATA / "an4").splits["train"]
entries = [{"key": u.audio.location, "text": u.text, "speaker": u.speaker} for u in an4]
header("Utterances", "Prepare, s", "Prepare, MB", "One epoch, s", "One epoch, MB")
small, large = measure(entries, len(an4)), measure(entries, 10 * len(an4))
row("Ratio", *(b / a for a, b in zip(small, large, strict=True)))
