"""Which folders or manifests make up train, dev and test."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfasr._errors import InputError, some_of

_WORDS = {"train": "train(ing)?", "dev": "dev|val|valid|validation", "test": "test|eval"}
_HELD_OUT = re.compile(rf".*[-_.]({_WORDS['dev']}|{_WORDS['test']})", re.IGNORECASE)


def choose_sets(
    root: Path, candidates: Sequence[Path], named: Mapping[str, Sequence[str]]
) -> dict[str, list[Path]]:
    """The parts of each split: those `named`, or else the candidates whose names suit it.

    A name such as `train` stands alone. Without one, names such as `train-clean` or `my_train`
    make up the set together. A split that is named `none` is left out.
    """
    chosen = {
        split: [_resolve(root, candidates, name, split) for name in names if name != "none"]
        for split, names in named.items()
        if names
    }
    if root in candidates:
        chosen.setdefault("train", [root])
    for split in (split for split in _WORDS if split not in chosen):
        taken = {path for paths in chosen.values() for path in paths}
        chosen[split] = _suiting(split, [path for path in sorted(candidates) if path not in taken])
    return {split: chosen[split] for split in _WORDS if chosen[split]}


def _suiting(split: str, paths: list[Path]) -> list[Path]:
    words = _WORDS[split]
    if split == "train":  # Kaldi's train_dev is a dev set.
        paths = [path for path in paths if not _HELD_OUT.fullmatch(path.stem)]
    for pattern in (words, rf"({words})[-_.].*", rf".*[-_.]({words})", rf"({words})\d.*"):
        if found := [path for path in paths if re.fullmatch(pattern, path.stem, re.IGNORECASE)]:
            return found
    return []


def _resolve(root: Path, candidates: Sequence[Path], name: str, split: str) -> Path:
    by_name = [path for path in candidates if name in (path.name, path.stem)]
    for path in (*by_name, root / name, Path(name)):
        if path.exists():
            return next((known for known in candidates if known.samefile(path)), path)
    known = f" It has {some_of([path.name for path in candidates], 20)}." if candidates else ""
    raise InputError(f"--{split}_sets names {name}, but {root} has no such set.{known}")
