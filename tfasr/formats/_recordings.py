"""The recordings that a command line names."""

from collections.abc import Sequence
from pathlib import Path

from tfasr._errors import InputError, some_of
from tfasr._storage import note_input
from tfasr.formats._audio import AudioSource, native_rate
from tfasr.formats._corpora import read_corpus
from tfasr.formats._text import as_id
from tfasr.formats._transcripts import read_transcripts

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


def transcribed_files(paths: Sequence[str], transcripts: str) -> Transcribed:
    """Joins audio files with their lines in a file of transcripts."""
    recordings, texts = by_stem(paths), read_transcripts(transcripts)
    if missing := [key for key in recordings if key not in texts]:
        raise InputError(f"{transcripts} has no line for {some_of(missing)}.")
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
