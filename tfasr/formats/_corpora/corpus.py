"""A corpus, whatever layout it came from."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tfasr.formats._audio import AudioSource

_SPLIT_NAMES = {"train": "train(ing)?", "dev": "dev|val|valid|validation", "test": "test|eval"}


@dataclass(frozen=True, slots=True)
class Utterance:
    """`phones` is None unless the corpus itself gives a phone string."""

    id: str
    speaker: str
    text: str
    audio: AudioSource
    phones: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Corpus:
    """`splits` has some of the keys train, dev and test."""

    splits: dict[str, list[Utterance]]
    lexicon: Path | None = None
    language_model: Path | None = None


def group_by_split(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """Sorts files or folders into train, dev and test by their names.

    A name such as `train` stands alone. Without one, names such as `train-clean` and `my_train`
    make up the set together.
    """
    paths, groups = sorted(paths), {}
    for split, names in _SPLIT_NAMES.items():
        for pattern in (names, rf"({names})[-_.].*", rf".*[-_.]({names})"):
            if found := [path for path in paths if re.fullmatch(pattern, path.stem, re.I)]:
                groups[split] = found
                paths = [path for path in paths if path not in found]
                break
    return groups


def first_file(folder: Path, *patterns: str) -> Path | None:
    """The first file that matches one of the patterns, in their order."""
    return next((path for pattern in patterns for path in sorted(folder.glob(pattern))), None)
