"""Aligns an hour of a LibriSpeech set at once, and compares with its utterances one by one.

Usage: python -m benchmarks.long_alignment MODEL SET_FOLDER

The transcript has capitals and full stops. Of its words, 0.5% are left out and 0.5% doubled.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from rapidfuzz.distance import Indel

from benchmarks.harness import header, row, run_measured

RATE, SECONDS, SHARE = 16000, 3600, 0.005

with tempfile.TemporaryDirectory() as scratch:
    folder, random = Path(scratch), np.random.default_rng(0)
    lists = sorted(Path(sys.argv[2]).glob("*/*/*.trans.txt"))
    lines = [(path.parent, line) for path in lists for line in path.read_text().splitlines()]
    starts, paths, written = {}, [], []
    with soundfile.SoundFile(folder / "hour.wav", "w", RATE, 1) as hour:
        for chapter, line in lines:
            if hour.frames >= SECONDS * RATE:
                break
            key, *words = line.split()
            starts[key] = hour.frames / RATE
            paths.append(chapter / f"{key}.flac")
            hour.write(soundfile.read(paths[-1])[0])
            counts = random.choice(3, len(words), p=[SHARE, 1 - 2 * SHARE, SHARE])
            written.append(" ".join(np.repeat(words, counts)).capitalize() + ".")
    (folder / "hour.txt").write_text("\n".join(written))
    (folder / "text").write_text("".join(f"{line}\n" for _, line in lines[: len(paths)]))

    def aligned(name: str, *arguments: object) -> tuple[list[str], np.ndarray, tuple]:
        flags = f"--model={sys.argv[1]}", f"--output_dir={folder / name}"
        costs = run_measured("tfasr_align", *flags, *arguments)
        rows = [line.split() for line in (folder / name / "words.ctm").read_text().splitlines()]
        times = np.array([starts.get(fields[0], 0) + float(fields[2]) for fields in rows])
        return [fields[4].strip(".").upper() for fields in rows], times, costs

    found, times, costs = aligned("whole", f"--transcript={folder}/hour.txt", folder / "hour.wav")
    wanted, references, _ = aligned("single", f"--text={folder}/text", *paths)

near = sum(
    (np.abs(references[a : a + size] - times[b : b + size]) <= 0.1 + 1e-6).sum()
    for a, b, size in Indel.editops(wanted, found).as_matching_blocks()
)
header("Words spoken", "That start within 0.1 s, %", "Seconds", "MB")
row(len(wanted), 100 * float(near) / len(wanted), *costs)
