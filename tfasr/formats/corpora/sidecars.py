"""Audio with its transcript beside it, in a `.lab` or `.txt` file of the same stem."""

import logging
from pathlib import Path

from tfasr._errors import some_of
from tfasr.audio.folders import audio_files, search_folder
from tfasr.audio.sources import AudioSource
from tfasr.formats.corpora.corpus import Layout, Utterance, first_file
from tfasr.formats.corpora.manifests import with_ids
from tfasr.formats.corpora.sets import choose_sets
from tfasr.formats.text import as_id, read_lines

_LOG = logging.getLogger(__name__)
_SUFFIXES = (".lab", ".txt", ".LAB", ".TXT", ".normalized.txt")


def _transcript(audio: Path) -> Path | None:
    beside = (
        audio.with_name(stem + suffix) for stem in (audio.stem, audio.name) for suffix in _SUFFIXES
    )
    return next(filter(Path.is_file, beside), None)


def _is_set(folder: Path) -> bool:
    return folder.is_dir() and any(map(_transcript, search_folder(folder).recordings))


def _sets(root: Path) -> list[Path]:
    """Its folders, if one of them is for training, or else the whole of it."""
    folders = [path for path in root.glob("[!.]*") if path.is_dir()]
    if "train" in choose_sets(root, folders, {}):
        return list(filter(_is_set, folders))
    return [root] if _is_set(root) else []


def _read(folder: Path) -> list[Utterance]:
    """A folder inside a set is a speaker, as for the Montreal Forced Aligner."""
    utterances, lacking = [], []
    for audio in audio_files(folder):
        if path := _transcript(audio):
            text = " ".join(line for _, line in read_lines(path))
            speaker = as_id(audio.relative_to(folder).parts[0]) if audio.parent != folder else ""
            utterances.append(Utterance("", speaker, text, AudioSource(str(audio))))
        else:
            lacking.append(audio.name)
    if lacking:
        _LOG.warning("Left out of %s, for want of a transcript: %s.", folder, some_of(lacking))
    return utterances


LAYOUT = Layout(
    candidates=_sets,
    is_set=_is_set,
    read=lambda folders, _: with_ids(list(map(_read, folders))),
    resources=lambda root: (first_file(root, "lexicon.txt"), None),
)
