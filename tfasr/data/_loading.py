"""Reads an utterance of a corpus, and turns it into a record with its features."""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError, some_of
from tfasr._storage import Unreachable
from tfasr._storage.streams import is_opaque, portable_signature, source_signature
from tfasr.audio.sources import AudioSource
from tfasr.config import PrepareConfig
from tfasr.data._text_style import TextStyle
from tfasr.data.records import Record
from tfasr.data.shards import Entry, Loaded, Unusable
from tfasr.formats import read_audio
from tfasr.formats.corpora import Utterance
from tfasr.formats.kaldi.tables import as_matrix, read_location
from tfasr.formats.lexicon import Lexicon
from tfasr.formats.words import bare
from tfasr.frontend.frontend import Frontend

_EVALUATION_LENGTH_FACTOR = 10
_SIGNED_FIELDS = (
    "location",
    "start_seconds",
    "end_seconds",
    "channel",
    "extended",
    "allow_pipes",
    "recording",
    "is_features",
)


class Loader:
    """Makes the entries of shards, under one choice of features, lexicon and text."""

    def __init__(
        self, frontend: Frontend, lexicon: Lexicon | None, style: TextStyle, config: PrepareConfig
    ) -> None:
        self._rate, self._widths = frontend.config.sample_rate, dict[str, int]()
        if self._rate:  # A concrete function saves milliseconds of dispatch for each utterance.
            features = tf.function(
                lambda waveform: frontend.features(waveform, native=True), autograph=False
            )
            self._features = features.get_concrete_function(tf.TensorSpec([None]))
        self._lexicon, self._style, self._config = lexicon, style, config

    def entry(self, utterance: Utterance, split: str, part: str) -> Entry:
        """Returns what a shard needs to read the utterance later. `part` is as for `Entry`."""
        member = utterance.audio.member
        return Entry(
            utterance.id,
            utterance.speaker,
            _signature(utterance),
            functools.partial(self._load, utterance, split),
            is_opaque(utterance.audio.location),
            member.stamp if member else source_signature(utterance.audio.location),
            part,
        )

    def _load(self, utterance: Utterance, split: str) -> Loaded:
        limit = self._config.max_seconds * (1 if split == "train" else _EVALUATION_LENGTH_FACTOR)
        try:
            waveform, frames = self._read(utterance.audio.with_channel(self._config.channel), limit)
        except Unreachable:  # The audio may be sound, so the job stops and can be resumed.
            raise
        except InputError as error:
            raise Unusable(str(error)) from None
        if split == "train" and not len(frames):
            raise Unusable(f"{utterance.audio} is shorter than one frame.")
        text = self._style.apply(utterance.text)
        lacking = self._lexicon and not utterance.phones and self._lexicon.missing_words(text)
        missing = dict.fromkeys(map(bare, lacking or ()))
        record = Record(
            utterance.id,
            utterance.speaker,
            text,
            utterance.phones,
            waveform,
            self._rate,
            {"inputs": frames} if waveform is None else {},
            utterance.labelled_by_model,
        )
        note = f"the lexicon lacks {some_of(missing, 20)}." if missing else ""
        return Loaded(record, {"inputs": frames}, note)

    def _read(
        self, source: AudioSource, max_seconds: float
    ) -> tuple[np.ndarray | None, np.ndarray]:
        """The waveform, if the corpus has audio, and the features."""
        if not source.is_features:
            waveform = read_audio(source, sample_rate=self._rate, max_seconds=max_seconds)
            return waveform, self._features(tf.constant(waveform, tf.float32)).numpy()
        frames = as_matrix(
            source.location, read_location("features", source.location, source.allow_pipes)
        )
        if self._widths.setdefault("first", frames.shape[1]) != frames.shape[1]:
            raise InputError(
                f"{source} has width {frames.shape[1]}, but others {self._widths['first']}."
            )
        if len(frames) > 100 * max_seconds:
            raise InputError(f"{source} is longer than {max_seconds:g} s. Raise --max_seconds.")
        return None, frames


def _signature(utterance: Utterance) -> str:
    """Stored shards are kept only while this text stays the same, so its form is fixed."""
    audio = utterance.audio
    fields = {name: getattr(audio, name) for name in _SIGNED_FIELDS}
    fields["allow_pipes"] = audio.extended  # Whether commands may run does not change the audio.
    for field in dataclasses.fields(audio):
        if field.repr and getattr(audio, field.name) != field.default:
            fields.setdefault(field.name, getattr(audio, field.name))
    source = ", ".join(f"{name}={value!r}" for name, value in fields.items())
    return (
        f"Utterance(id={utterance.id!r}, speaker={utterance.speaker!r}, text={utterance.text!r}, "
        f"audio=AudioSource({source}), phones={utterance.phones!r}) "
        f"{portable_signature(audio.location)}{' by a model' * utterance.labelled_by_model}"
    )
