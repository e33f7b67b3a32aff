"""The recordings that a command line names."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tfasr._errors import InputError, some_of
from tfasr._storage import note_input
from tfasr.audio.folders import audio_files
from tfasr.audio.opening import native_rate
from tfasr.audio.sources import AudioSource
from tfasr.formats.corpora import read_corpus
from tfasr.formats.text import as_id
from tfasr.formats.transcripts.reading import read_transcripts, read_whole_transcript

_LOG = logging.getLogger(__name__)

Transcribed = list[tuple[str, AudioSource, str]]  # Id, audio and text.


def by_stem(paths: Sequence[str]) -> dict[str, AudioSource]:
    """Gives each file its stem as an id. `-` is standard input.

    A bad file is left for its turn, so that the others get theirs. If all are bad, it shows now.
    """
    recordings: dict[str, AudioSource] = {}
    for path in paths:
        source = AudioSource("/dev/stdin" if path == "-" else path)
        if recordings.setdefault(key := as_id(Path(source.location).stem), source) != source:
            raise InputError(f"{recordings[key]} and {path} would share the id {key}. Rename one.")
        note_input(path)
    first_error = None
    for source in recordings.values():
        try:
            if not (Path(source.location).is_fifo() or source.location == "/dev/stdin"):
                native_rate(source)
            return recordings
        except (InputError, OSError) as error:
            first_error = first_error or error
    if first_error:
        raise first_error
    return recordings


def with_folders(paths: Sequence[str]) -> dict[str, AudioSource]:
    """As `by_stem`, but a folder stands for the audio below it. A shared stem gets its folders."""
    recordings = by_stem([path for path in paths if not os.path.isdir(path)])  # noqa: PTH112
    for folder in map(Path, filter(os.path.isdir, paths)):
        if not (files := audio_files(folder)):
            raise InputError(f"There is no audio file in {folder}.")
        stems = Counter(file.stem for file in files)
        for file in files:
            is_unique = stems[file.stem] == 1 and as_id(file.stem) not in recordings
            parts = folder.resolve().name, *file.relative_to(folder).parts
            key, source = as_id(file.stem if is_unique else "-".join(parts)), AudioSource(str(file))
            if recordings.setdefault(key, source) != source:
                raise InputError(
                    f"{recordings[key]} and {file} would share the id {key}. Rename one."
                )
            note_input(file)
    return recordings


def transcribed_recording(path: str, transcript: str) -> Transcribed:
    """Joins one recording with a file that holds nothing but its text."""
    recordings = with_folders([path])
    if len(recordings) > 1:
        raise InputError(
            f"--transcript is the text of one recording, but {path} has {len(recordings)}. "
            "Give lines of `id words` as --text."
        )
    ((key, audio),) = recordings.items()
    return [(key, audio, read_whole_transcript(transcript))]


def transcribed_files(paths: Sequence[str], transcripts: str) -> Transcribed:
    """Joins audio files, or the audio in folders, with their lines in a file of transcripts."""
    recordings, texts = with_folders(paths), read_transcripts(transcripts)
    if missing := [key for key in recordings if key not in texts]:
        raise InputError(
            f"{transcripts} has no line for {some_of(missing)}. "
            "If it is the text of one recording, give it as --transcript."
        )
    if unused := [key for key in texts if key not in recordings]:
        _LOG.info("%s: no audio was named for %s.", transcripts, some_of(unused))
    return [(key, audio, texts[key]) for key, audio in recordings.items()]


def transcribed_corpus(corpus: str, split: str | None, allow_pipes: bool) -> Transcribed:
    """The utterances of one set of a corpus, or of all."""
    splits = read_corpus(corpus, allow_pipes=allow_pipes).splits
    if split and split not in splits:
        raise InputError(f"{corpus} has no {split} set, only {' and '.join(splits)}.")
    chosen = [u for name, listed in splits.items() if name == (split or name) for u in listed]
    if len({utterance.id for utterance in chosen}) < len(chosen):
        raise InputError(f"The sets of {corpus} share ids. Take one at a time, with --split.")
    return [(utterance.id, utterance.audio, utterance.text) for utterance in chosen]
