"""Prepares a corpus of audio and transcripts."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike
from tfasr._storage.streams import (
    check_command,
    is_opaque,
    portable_signature,
    source_signature,
)
from tfasr.audio.opening import forget_recordings, native_rate
from tfasr.audio.sources import AudioSource
from tfasr.config import FrontendConfig, JobConfig, PrepareConfig
from tfasr.data._dev_set import draw_dev
from tfasr.data._leaks import check_no_overlap
from tfasr.data._writing import stored_ids, write_dataset
from tfasr.data.contents import Contents
from tfasr.data.description import Description
from tfasr.data.records import Record
from tfasr.data.shards import Entry, Loaded, Unusable
from tfasr.formats import read_audio, read_lexicon
from tfasr.formats.corpora import Utterance, check_sets_apart, read_corpus
from tfasr.formats.kaldi.tables import as_matrix, read_location
from tfasr.formats.lexicon import Lexicon, encode_lexicon
from tfasr.formats.words import in_case, is_unspaced, spoken, without_punctuation
from tfasr.frontend.frontend import Frontend

_HIGHEST_DEFAULT_RATE = 16000
_FILES_ASKED_FOR_RATE = 25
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


def prepare_corpus(
    corpus: PathLike,
    output: PathLike,
    *,
    lexicon: PathLike | None = None,
    frontend: FrontendConfig | None = None,
    config: PrepareConfig | None = None,
    job: JobConfig | None = None,
) -> None:
    """Writes shards, statistics and a summary. Shards that are already right are kept.

    Args:
        corpus: In any of the layouts in docs/data.md.
        output: The data directory.
        lexicon: Pronunciations; by default the corpus's own, if it has any.
        frontend: The features that models of this data will use.
        config: Limits, the size of shards, and the share held out.
        job: This process's share of the shards.
    """
    frontend, config = frontend or FrontendConfig(), config or PrepareConfig()
    prepare_if_accepted(corpus, output, lexicon, frontend, config, job or JobConfig())


def prepare_if_accepted(
    corpus: PathLike,
    output: PathLike,
    lexicon: PathLike | None,
    frontend: FrontendConfig,
    config: PrepareConfig,
    job: JobConfig,
    accept: Callable[[Contents], None] = lambda _: None,
) -> None:
    """As `prepare_corpus`. `accept` may refuse the new data before it replaces the old."""
    source = read_corpus(corpus, allow_pipes=config.allow_pipes, sets=config.sets)
    if "train" not in source.splits:
        raise InputError(f"{corpus} has no training set, only {' and '.join(source.splits)}.")
    check_sets_apart(source)
    _check_commands(source.splits.values())
    check_no_overlap(source.splits)
    forget_recordings()
    train = source.splits["train"]
    lexicon = lexicon or source.lexicon
    words = read_lexicon(lexicon) if lexicon else None
    kinds = {u.audio.is_features for utterances in source.splits.values() for u in utterances}
    if len(kinds) > 1:
        raise InputError(f"Some sets of {corpus} have a wav.scp, and others only feats.scp.")
    if has_audio := kinds == {False}:
        frontend = dataclasses.replace(
            frontend, sample_rate=frontend.sample_rate or _default_rate(train)
        )
    else:  # Which frames are loud cannot be told from features of an unknown kind.
        chosen = frontend.normalization
        frontend = FrontendConfig(
            normalization="utterance" if chosen in ("auto", "speech") else chosen
        )
    if frontend.normalization == "auto":
        frontend = dataclasses.replace(frontend, normalization=_earlier_normalization(output))
    if config.punctuation == "auto":
        config = dataclasses.replace(
            config, punctuation="drop" if _is_punctuated(train) else "keep"
        )
    uppercase = _is_mostly_upper_case(train)
    loader = _Loader(Frontend(frontend), words, uppercase, config)

    splits = {name: loader.entries(listed, name) for name, listed in source.splits.items()}
    drawn = None if "dev" in splits else draw_dev(source, splits["train"], output, config, job)
    if drawn:
        held = {utterance.id for utterance in drawn.utterances}
        splits["train"] = [entry for entry in splits["train"] if entry.id not in held]
        splits["dev"] = loader.entries(drawn.utterances, "dev")

    def check(contents: Contents) -> None:
        _check_still_mounted(source.splits, contents, output)
        accept(contents)

    write_dataset(
        output,
        {name: splits[name] for name in ("train", "dev", "test") if name in splits},
        {
            "frontend": dataclasses.asdict(frontend),
            "uppercase": uppercase,
            "punctuation": config.punctuation,
            "unspaced": is_unspaced(u.text for u in train[:: len(train) // 5000 + 1]),
            "has_audio": has_audio,
            "test_sets": source.parts.get("test", {}),
        },
        config,
        job,
        files={"lexicon.json": encode_lexicon(words)} if words else {},
        is_dev_drawn="dev" not in source.splits,
        accept=check,
        remarks={"drawn_dev": drawn.record} if drawn else None,
    )


def _check_commands(sets: Iterable[Sequence[Utterance]]) -> None:
    for utterance in itertools.chain.from_iterable(sets):
        audio = utterance.audio
        try:
            if audio.is_command:
                check_command(audio.location, allow_pipes=audio.allow_pipes)
        except InputError as error:
            raise InputError(f"Utterance {utterance.id}: {error}") from None


def _check_still_mounted(
    splits: Mapping[str, Sequence[Utterance]], contents: Contents, output: PathLike
) -> None:
    """Refuses to drop utterances that `output` holds because a whole folder of audio has gone."""
    lost = contents.skipped & stored_ids(output) if contents.skipped else set()
    for utterance in itertools.chain.from_iterable(splits.values()):
        if utterance.id in lost and not utterance.audio.is_command:
            folder = Path(utterance.audio.location).parent
            if not folder.is_dir() or not any(folder.iterdir()):
                raise InputError(
                    f"{output} holds {utterance.id}, but its folder {folder} is now missing or "
                    "empty. Mount it again, or take its utterances out of the corpus."
                )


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
        f"{portable_signature(audio.location)}"
    )


def _earlier_normalization(output: PathLike) -> str:
    """Keeping it lets the runs on a directory resume after it has been prepared again."""
    with suppress(InputError):
        if earlier := Description.read(output).frontend:
            return earlier.normalization if earlier.normalization == "utterance" else "speech"
    return "speech"


def _is_punctuated(utterances: Sequence[Utterance]) -> bool:
    texts = (spoken(utterance.text).replace("'", "") for utterance in utterances)
    return any(without_punctuation(text) != " ".join(text.split()) for text in texts)


def _is_mostly_upper_case(utterances: Sequence[Utterance]) -> bool:
    """Markers do not count, and neither does ß, which upper-case text often keeps."""
    texts = [text for u in utterances if (text := spoken(u.text).replace("ß", ""))]
    return 2 * sum(map(str.isupper, texts)) > len(texts)


def _default_rate(utterances: Sequence[Utterance]) -> int:
    rates: Counter[int] = Counter()
    for utterance in utterances[:: len(utterances) // _FILES_ASKED_FOR_RATE + 1]:
        with suppress(InputError):  # It is reported when the utterance is loaded.
            rates[min(native_rate(utterance.audio), _HIGHEST_DEFAULT_RATE)] += 1
    return rates.most_common(1)[0][0] if rates else _HIGHEST_DEFAULT_RATE


class _Loader:
    def __init__(
        self, frontend: Frontend, lexicon: Lexicon | None, uppercase: bool, config: PrepareConfig
    ) -> None:
        self._rate, self._widths = frontend.config.sample_rate, dict[str, int]()
        if self._rate:  # A concrete function saves milliseconds of dispatch for each utterance.
            features = tf.function(
                lambda waveform: frontend.features(waveform, native=True), autograph=False
            )
            self._features = features.get_concrete_function(tf.TensorSpec([None]))
        self._lexicon, self._uppercase, self._config = lexicon, uppercase, config

    def entries(self, utterances: Sequence[Utterance], split: str) -> list[Entry]:
        return [
            Entry(
                utterance.id,
                utterance.speaker,
                _signature(utterance),
                functools.partial(self._load, utterance, split),
                is_opaque(utterance.audio.location),
                source_signature(utterance.audio.location),
            )
            for utterance in utterances
        ]

    def _load(self, utterance: Utterance, split: str) -> Loaded:
        limit = self._config.max_seconds * (1 if split == "train" else _EVALUATION_LENGTH_FACTOR)
        try:
            waveform, frames = self._read(utterance.audio.with_channel(self._config.channel), limit)
        except InputError as error:
            raise Unusable(str(error)) from None
        if split == "train" and not len(frames):
            raise Unusable(f"{utterance.audio} is shorter than one frame.")
        text = in_case(spoken(utterance.text, self._config.punctuation), upper=self._uppercase)
        missing = self._lexicon and not utterance.phones and self._lexicon.missing_words(text)
        record = Record(
            utterance.id,
            utterance.speaker,
            text,
            utterance.phones,
            waveform,
            self._rate,
            {"inputs": frames} if waveform is None else {},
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
