"""The corpus layouts, and telling them apart."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr.formats.corpora import kaldi, lhotse, librispeech, manifests, sidecars, sphinx, tables
from tfasr.formats.corpora.corpus import Corpus, Layout, Utterance
from tfasr.formats.corpora.sets import choose_sets

__all__ = ["Corpus", "Utterance", "check_sets_apart", "read_corpus"]

_LOG = logging.getLogger(__name__)
# In the order in which a corpus is tried.
_LAYOUTS = (
    *(lhotse.LAYOUT, manifests.LAYOUT, sphinx.LAYOUT, kaldi.LAYOUT, librispeech.LAYOUT),
    *(tables.COMMON_VOICE, tables.FOLDERS, sidecars.LAYOUT, tables.NAMED_TABLES),
)
_CHOOSE = "Choose the sets with --train_sets, --dev_sets and --test_sets."


def read_corpus(
    path: PathLike, *, allow_pipes: bool = False, sets: Mapping[str, Sequence[str]] | None = None
) -> Corpus:
    """Reads the lists of a corpus, but no audio.

    Args:
        path: A folder of sets. A single manifest or Kaldi data directory is a training set.
        allow_pipes: Whether the lists may hold commands, which run when the audio is read.
        sets: For train, dev or test, the names or paths of its parts. The others are chosen
            by their names.
    """
    root = Path(path)
    if not root.exists():
        raise InputError(f"There is no corpus at {path}.")
    layout, candidates, chosen = _find_sets(root, sets or {})
    splits, parts = {}, {}
    for split, paths in chosen.items():
        read = _read_parts(paths, allow_pipes)
        splits[split] = [utterance for utterances in read for utterance in utterances]
        parts[split] = dict(zip(_names(paths), map(len, read), strict=True))
        if empty := [name for name, count in parts[split].items() if not count]:
            raise InputError(f"The {split} set of {path} lists no utterances in {some_of(empty)}.")
        counts = Counter(utterance.id for utterance in splits[split])
        if repeated := [key for key, count in counts.items() if count > 1]:
            raise InputError(
                f"The {split} set of {path} ({some_of(parts[split])}) repeats the ids "
                f"{some_of(repeated)}. {_CHOOSE if paths[1:] else 'Each needs its own.'}"
            )
    used = {part for paths in chosen.values() for part in paths}
    unused = _names([candidate for candidate in candidates if candidate not in used])
    return Corpus(
        splits,
        parts,
        unused,
        *layout.resources(root),
        ids_are_global=layout.global_ids,
        spare=functools.partial(layout.spare, root),
    )


def check_sets_apart(corpus: Corpus) -> None:
    """Logs what each set is made of, and refuses utterances that are in two sets."""
    described = [f"{split}: {some_of(parts, 20)}" for split, parts in corpus.parts.items()]
    unused = [f"not used: {some_of(corpus.unused, 20)}"] if corpus.unused else []
    _LOG.info("Sets: %s.", "; ".join(described + unused))
    for (name, first), (other, second) in itertools.combinations(corpus.splits.items(), 2):
        audio = {utterance.id: utterance.audio for utterance in first}
        shared = [
            u.id
            for u in second
            if u.id in audio and (corpus.ids_are_global or u.audio == audio[u.id])
        ]
        if shared:
            raise InputError(
                f"The {name} set ({some_of(corpus.parts[name])}) and the {other} set "
                f"({some_of(corpus.parts[other])}) share the ids {some_of(shared)}. {_CHOOSE}"
            )


def _find_sets(
    root: Path, named: Mapping[str, Sequence[str]]
) -> tuple[Layout, list[Path], dict[str, list[Path]]]:
    """The layout, all its sets, and those of each split."""
    unnamed = []
    for layout in _LAYOUTS:
        candidates = layout.candidates(root)
        if choose_sets(root, candidates, {}, layout.name):
            return layout, candidates, choose_sets(root, candidates, named, layout.name)
        unnamed.append((layout, candidates))
    layout, candidates = max(unnamed, key=lambda pair: len(pair[1]))
    if any(named.values()):
        return layout, candidates, choose_sets(root, candidates, named, layout.name)
    raise InputError(
        f"{root} is no corpus that tfasr knows. It needs train.jsonl or train.csv, train/wav.scp "
        "(Kaldi), etc/*_train.fileids (SphinxTrain), train*/*/*/*.trans.txt (LibriSpeech), clips/ "
        "(Common Voice), metadata.csv (LJSpeech, Hugging Face), Lhotse's manifests, or a .txt or "
        f".lab file beside each recording.{f' {_CHOOSE}' if candidates else ''}"
    )


def _read_parts(paths: list[Path], allow_pipes: bool) -> list[list[Utterance]]:
    parts = []
    for layout, group in itertools.groupby(paths, _layout_of):
        parts += layout.read(list(group), allow_pipes)
    return parts


def _layout_of(path: Path) -> Layout:
    others = [layout for layout in _LAYOUTS if layout is not manifests.LAYOUT]
    for layout in (*others, manifests.LAYOUT):  # Any file suits the last.
        if layout.is_set(path):
            return layout
    raise InputError(f"{path} is not a set in any layout that tfasr knows.")


def _names(paths: list[Path]) -> list[str]:
    names = [lhotse.set_name(p) or p.stem if p.is_file() else p.resolve().name for p in paths]
    return names if len(set(names)) == len(names) else list(map(str, paths))
