"""Synthesises the demo corpus of connected digits. Needs espeak-ng.

Usage: python scripts/make_demo_corpus.py [OUTPUT_DIR]

Each of espeak-ng's voice variants is one speaker, in one of the train, dev and test sets. A
speaker's utterances share one Opus file, which saves a header for each.
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16000
UTTERANCES_PER_VOICE = 15
ACCENTS = ("en-us", "en-gb", "en-gb-scotland", "en-gb-x-rp", "en-029")
VOICES = {
    "train": "m1 m2 m3 m4 m5 m6 f1 f2 f3 klatt klatt2 klatt3 Alex Alicia Andrea Andy Annie Denis "
    "Diogo Gene Henrique Hugo Jacky Lee Marco Mario Michael Mike adam anika antonio aunty belinda "
    "benjamin boris caleb david ed edward grandma grandpa iven",
    "dev": "m7 f4 john linda",
    "test": "m8 f5 max michel paul pedro steph travis",
}
LEXICON = {
    "zero": "Z IH R OW",
    "oh": "OW",
    "one": "W AH N",
    "two": "T UW",
    "three": "TH R IY",
    "four": "F AO R",
    "five": "F AY V",
    "six": "S IH K S",
    "seven": "S EH V AH N",
    "eight": "EY T",
    "nine": "N AY N",
}


def synthesise(text: str, variant: str, random: np.random.Generator) -> np.ndarray:
    """Speaks with a random accent, speed, pitch and level, over faint noise."""
    command = ["espeak-ng", "--stdout", "-z", "-v", f"{random.choice(ACCENTS)}+{variant}"]
    command += ["-s", str(random.integers(130, 185)), "-p", str(random.integers(30, 70)), text]
    wav = subprocess.run(command, check=True, capture_output=True).stdout
    speech, rate = soundfile.read(io.BytesIO(wav))
    speech = np.pad(soxr.resample(speech, rate, RATE), random.integers(800, 3200, size=2))
    speech = np.pad(speech, (0, -len(speech) % (RATE // 100)))
    speech *= random.uniform(0.2, 0.7) / np.abs(speech).max()
    return speech + random.normal(0, 3e-4, len(speech))


def main(output: Path) -> None:
    random = np.random.default_rng(0)
    (output / "audio").mkdir(parents=True, exist_ok=True)
    (output / "lexicon.txt").write_text("".join(f"{w} {p}\n" for w, p in sorted(LEXICON.items())))
    for split, variants in VOICES.items():
        entries = []
        for variant in variants.split():
            speaker, recording = variant.lower(), np.zeros(0)
            for number in range(UTTERANCES_PER_VOICE):
                text = " ".join(random.choice(list(LEXICON), size=random.integers(1, 7)))
                speech = synthesise(text, variant, random)
                entries.append(
                    {
                        "id": f"{speaker}-{number:02}",
                        "speaker": speaker,
                        "audio_filepath": f"audio/{speaker}.opus",
                        "offset": len(recording) / RATE,
                        "duration": len(speech) / RATE,
                        "text": text,
                    }
                )
                recording = np.concatenate([recording, speech])
            path = output / "audio" / f"{speaker}.opus"
            soundfile.write(path, recording, RATE, "OPUS", format="OGG", compression_level=0.965)
        (output / f"{split}.jsonl").write_text("".join(json.dumps(e) + "\n" for e in entries))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "tfasr/recipes/demo")
