"""The time until a command that needs no network has answered, beside importing TensorFlow."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import header, milliseconds, row

COMMANDS = (
    "tfasr_score --ref=text --hyp=text",
    "tfasr_priors --alignments=ark:labels --num_labels=3 --output=counts",
    "tfasr_lm --text=text --output=lm.arpa",
    "tfasr_recipe --help",
    "tfasr_recipe --workdir=run --dropout=2",
    "tfasr_train_ctc --data=missing --save_dir=run",
    "tfasr_transcribe --model=missing missing.wav",
    "python -mtensorflow",
)

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "text").write_text("a one two\nb three\n")
    Path(folder, "labels").write_text("a 0 1 2\n")
    calls = {}
    for command in COMMANDS:
        program, *arguments = command.split()
        words = [Path(sys.executable).with_name(program), *arguments]
        calls[command] = functools.partial(subprocess.run, words, cwd=folder, capture_output=True)
    header("Command", "Seconds")
    for command, time in milliseconds(calls, rounds=3).items():
        row(f"`{command}`", time / 1000)
