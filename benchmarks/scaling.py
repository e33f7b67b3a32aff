"""Time and peak memory of preparing and of training an epoch, as the corpus grows tenfold."""

import json
import tempfile
from pathlib import Path

from benchmarks.harness import DATA, header, row, run_measured
from tfasr.audio.reading import read_audio
from tfasr.audio.writing import wav_bytes
from tfasr.formats.corpora import read_corpus
from tfasr.recipes._workdir import DEMO_CORPUS


def measure(name: str, entries: list[dict], count: int, *flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "train.jsonl").open("w") as manifest:
            for n in range(count):
                manifest.write(json.dumps({**entries[n % len(entries)], "id": f"u{n}"}) + "\n")
        figures = run_measured("tfasr_prepare", f"--corpus={folder}", f"--output={folder}/data")
        training = f"--data={folder}/data", f"--save_dir={folder}/run", "--epochs=1", *flags
        figures += run_measured("tfasr_train_ctc", *training, "--sortagrad_epochs=0")
    row(name, *figures)
    return list(figures)


def compare(name: str, entries: list[dict], count: int, *flags: str) -> None:
    small, large = (measure(f"{n:,} {name}", entries, n, *flags) for n in (count, 10 * count))
    row("Ratio", *(b / a for a, b in zip(small, large, strict=True)))


header("Utterances", "Prepare, s", "Prepare, MB", "One epoch, s", "One epoch, MB")
if (DATA / "an4").exists():
    an4 = read_corpus(DATA / "an4").splits["train"]
    entries = [{"key": u.audio.location, "text": u.text, "speaker": u.speaker} for u in an4]
    compare("of AN4", entries, len(an4))
else:
    print("Skipped AN4: set TFASR_TEST_DATA.")
with tempfile.NamedTemporaryFile(suffix=".wav") as clip:
    first = read_corpus(DEMO_CORPUS).splits["train"][0]
    Path(clip.name).write_bytes(wav_bytes(read_audio(first.audio, sample_rate=8000)[:2400], 8000))
    tiny = "--num_layers=1", "--num_units=32", "--batch_size=64"
    compare("of 0.3 s", [{"key": clip.name, "text": "one"}], 10_000, *tiny)
