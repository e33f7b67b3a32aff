"""The four corpus layouts, and telling them apart."""

from collections import Counter
from pathlib import Path

from tfasr._errors import InputError, some_of
from tfasr.config._base import PathLike
from tfasr.formats._corpora import kaldi, librispeech, manifests, sphinx
from tfasr.formats._corpora.corpus import Corpus, Utterance

__all__ = ["Corpus", "Utterance", "read_corpus"]


def read_corpus(path: PathLike, *, allow_pipes: bool = True) -> Corpus:
    """Reads the lists of a corpus, but no audio.

    A single manifest or Kaldi data directory is a corpus with only a training set.
    """
    root = Path(path)
    if not root.exists():
        raise InputError(f"There is no corpus at {path}.")
    corpus = (
        manifests.read(root)
        or sphinx.read(root)
        or kaldi.read(root, allow_pipes=allow_pipes)
        or librispeech.read(root)
    )
    if corpus is None:
        raise InputError(
            f"{path} is no corpus that tfasr knows. It needs train.jsonl (manifests), "
            "train/wav.scp (Kaldi), etc/*_train.fileids (SphinxTrain) or "
            "train*/*/*/*.trans.txt (LibriSpeech)."
        )
    for name, utterances in corpus.splits.items():
        counts = Counter(utterance.id for utterance in utterances)
        if not counts:
            raise InputError(f"The {name} set of {path} lists no utterances.")
        if repeated := [key for key, count in counts.items() if count > 1]:
            raise InputError(f"The {name} set of {path} repeats the ids {some_of(repeated)}.")
    return corpus
