"""A tiny corpus in which each phone is a tone, and tiny Kaldi tables."""

import kaldiio
import numpy as np
import soundfile

from tests.support.files import write_manifest
from tfasr.config import AugmentConfig, EncoderConfig
from tfasr.formats import write_table

RATE = 8000
TONES = {"A": 400, "B": 900, "C": 1600, "D": 2600}
LEXICON = {"ab": "A B", "cd": "C D", "bad": "B A D"}
PHONE_SECONDS, PAUSE_SECONDS = 0.12, 0.15
TINY = EncoderConfig(num_layers=1, num_units=16)
NO_AUGMENTATION = AugmentConfig(speed_range=0, frequency_masks=0, time_masks_per_second=0)


def speak(text, seed=0, rate=RATE):
    random = np.random.default_rng(seed)
    pause, times = np.zeros(int(PAUSE_SECONDS * rate)), np.arange(int(PHONE_SECONDS * rate)) / rate
    parts = [pause]
    for word in text.split():
        for phone in LEXICON[word].split():
            parts.append(
                0.3 * np.sin(2 * np.pi * TONES[phone] * random.uniform(0.97, 1.03) * times)
            )
        parts.append(pause)
    samples = np.concatenate(parts)
    return (samples + random.normal(0, 0.003, len(samples))).astype(np.float32)


def write_tone_corpus(folder, sizes=(40, 5, 6)):
    random = np.random.default_rng(0)
    (folder / "wav").mkdir(parents=True)
    (folder / "lexicon.txt").write_text("".join(f"{w} {p}\n" for w, p in LEXICON.items()))
    for split, size in zip(("train", "dev", "test"), sizes, strict=False):
        entries = []
        for number in range(size):
            text = " ".join(random.choice(list(LEXICON), random.integers(1, 4)))
            path = f"wav/{split}{number}.wav"
            soundfile.write(folder / path, speak(text, random.integers(1 << 30)), RATE)
            entries.append({"key": path, "text": text, "speaker": f"{split}-{number % 5}"})
        write_manifest(folder / f"{split}.jsonl", entries)
    return folder


def write_tables(folder, utterances=30):
    """Frames of three values, with targets of each kind that follow from them."""
    random = np.random.default_rng(0)
    inputs = {
        f"u{n:02}": random.normal(5, 2, (1 + 3 * n, 3)).astype("f") for n in range(utterances)
    }
    kaldiio.save_ark(f"{folder}/inputs.ark", inputs, scp=f"{folder}/inputs.scp")
    write_table(
        f"ark,t:{folder}/double.ark", [(k, 2 * v[:, :2]) for k, v in reversed(inputs.items())]
    )
    write_table(
        f"ark:{folder}/mask.ark", [(k, (v[:, :1] > 5).astype("f")) for k, v in inputs.items()]
    )
    kaldiio.save_ark(f"{folder}/ali.ark", {k: v.argmax(1).astype("i") for k, v in inputs.items()})
    return inputs, {
        "features": f"scp:{folder}/inputs.scp",
        "targets": [f"ark:{folder}/double.ark", f"ark:{folder}/mask.ark"],
        "alignments": [f"ark:cat {folder}/ali.ark |"],
    }
