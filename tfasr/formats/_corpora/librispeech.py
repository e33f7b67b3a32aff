"""The LibriSpeech layout: `subset/speaker/chapter/`, with audio beside a `.trans.txt` file."""

from pathlib import Path

from tfasr.formats._audio import AudioSource
from tfasr.formats._corpora.corpus import Corpus, Utterance, group_by_split
from tfasr.formats._text import read_keyed

_TRANSCRIPTS = "*/*/[!.]*.trans.txt"


def read(root: Path) -> Corpus | None:
    """Reads the corpus, the folder above it, or one subset; returns None for anything else."""
    if (root / "LibriSpeech").is_dir():
        root = root / "LibriSpeech"
    groups = group_by_split(path for path in root.iterdir() if any(path.glob(_TRANSCRIPTS)))
    if any(root.glob(_TRANSCRIPTS)):
        groups = {"train": [root]}
    splits = {
        name: [utterance for subset in subsets for utterance in _read(subset)]
        for name, subsets in groups.items()
    }
    return Corpus(splits) if splits else None


def _read(subset: Path) -> list[Utterance]:
    utterances = []
    for path in sorted(subset.glob(_TRANSCRIPTS)):
        for key, text in read_keyed(path).items():
            flac, wav = path.parent / f"{key}.flac", path.parent / f"{key}.wav"
            audio = AudioSource(str(wav if wav.exists() and not flac.exists() else flac))
            utterances.append(Utterance(key, path.parent.parent.name, text, audio))
    return utterances
