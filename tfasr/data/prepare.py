"""Prepares one or more corpora of audio and transcripts."""

import dataclasses
import functools
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from tfasr import _storage as storage
from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike, is_remote
from tfasr._storage.streams import check_command
from tfasr.audio.opening import forget_recordings, native_rate
from tfasr.config import FrontendConfig, JobConfig, PrepareConfig
from tfasr.data._cut_clips import without_held_out_speech
from tfasr.data._dev_set import draw_dev_sets
from tfasr.data._leaks import check_no_overlap
from tfasr.data._loading import Loader
from tfasr.data._text_style import common_style
from tfasr.data._writing import stored_ids, write_dataset
from tfasr.data.contents import Contents
from tfasr.data.description import Description
from tfasr.formats import read_lexicon
from tfasr.formats.corpora import (
    Corpus,
    Locations,
    Utterance,
    check_sets_apart,
    listed_locations,
    read_corpora,
)
from tfasr.formats.lexicon import Lexicon, encode_lexicon
from tfasr.formats.words import is_unspaced
from tfasr.frontend.frontend import Frontend

_LOG = logging.getLogger(__name__)
_HIGHEST_DEFAULT_RATE = 16000
_FILES_ASKED_FOR_RATE = 25
_TEACHER_FOLDER = "teacher_results"

Splits = dict[str, list[Utterance]]


def prepare_corpus(
    corpus: Locations,
    output: PathLike,
    *,
    lexicon: PathLike | None = None,
    frontend: FrontendConfig | None = None,
    config: PrepareConfig | None = None,
    job: JobConfig | None = None,
) -> None:
    """Writes shards, statistics and a summary. Shards that are already right are kept.

    Args:
        corpus: One corpus or a list of them, in any of the layouts in docs/data.md.
        output: The data directory.
        lexicon: Pronunciations; by default the corpus's own, if it has any.
        frontend: The features that models of this data will use.
        config: Limits, the size of shards, the share held out, the corpora's weights, a teacher.
        job: This process's share of the shards.
    """
    frontend, config = frontend or FrontendConfig(), config or PrepareConfig()
    prepare_if_accepted(corpus, output, lexicon, frontend, config, job or JobConfig())


def prepare_if_accepted(
    corpus: Locations,
    output: PathLike,
    lexicon: PathLike | None,
    frontend: FrontendConfig,
    config: PrepareConfig,
    job: JobConfig,
    accept: Callable[[Contents], None] = lambda _: None,
) -> None:
    """As `prepare_corpus`. `accept` may refuse the new data before it replaces the old."""
    corpora, splits = _read(corpus, config)
    words = read_lexicon(lexicon) if lexicon else _own_lexicon(corpora)
    write = functools.partial(_write, corpora, words, output, frontend, config, accept)
    if not config.teacher:
        write(splits, job, [])
        return
    from tfasr.teacher import label_recordings

    folder = storage.join(output, _TEACHER_FOLDER)
    if labelled := label_recordings(splits, folder, config, job):
        _check_still_mounted(_once_labelled(labelled.unreadable, output), output)
        # The other jobs may have ended, so this one writes all shards. Two may get here together.
        with storage.taking_turns(folder) if storage.exists(folder) else nullcontext():
            write(labelled.splits, JobConfig(), labelled.summary)


def _write(
    corpora: Mapping[str, Corpus],
    words: Lexicon | None,
    output: PathLike,
    frontend: FrontendConfig,
    config: PrepareConfig,
    accept: Callable[[Contents], None],
    splits: Splits,
    job: JobConfig,
    summary: list[str],
) -> None:
    """Writes the directory, once every utterance of `splits` has its text."""
    names = list(corpora)
    has_audio = _has_audio(splits, names)
    frontend = _chosen_frontend(frontend, splits["train"], output, has_audio=has_audio)
    style = common_style(splits, names, config.punctuation)
    sample = splits["train"][:: len(splits["train"]) // 5000 + 1]
    loader = Loader(Frontend(frontend), words, style, config)
    train = {u.id: loader.entry(u, "train", names[u.corpus]) for u in splits["train"]}
    splits, drawn_ids, records = draw_dev_sets(corpora, splits, train, output, config, job)
    splits["train"], overlap_lines = without_held_out_speech(splits, config.channel)
    entries = {"train": [train[utterance.id] for utterance in splits["train"]]}
    for split in (split for split in splits if split != "train"):
        entries[split] = [loader.entry(u, split, u.part) for u in splits[split]]
    remarks = {
        "corpus_weights": _shares(config.corpus_weights, names, splits["train"]),
        "drawn_dev": records.get(names[0], {}) if len(names) == 1 else {},
        "drawn_devs": records if len(names) > 1 else {},
    }

    def check(contents: Contents) -> None:
        lost = contents.skipped & stored_ids(output) if contents.skipped else set()
        everything = itertools.chain.from_iterable(splits.values())
        _check_still_mounted([u for u in everything if u.id in lost], output)
        accept(contents)

    write_dataset(
        output,
        entries,
        {
            "frontend": dataclasses.asdict(frontend),
            "uppercase": style.uppercase,
            "punctuation": style.punctuation,
            "unspaced": is_unspaced(utterance.text for utterance in sample),
            "has_audio": has_audio,
            "test_sets": Counter(utterance.part for utterance in splits.get("test", ())),
            **({"plain_marks": True} if style.has_plain_marks else {}),
        },
        config,
        job,
        files={"lexicon.json": encode_lexicon(words)} if words else {},
        drawn_ids=drawn_ids,
        accept=check,
        remarks=remarks,
        summary=summary + overlap_lines,
    )


def _read(locations: Locations, config: PrepareConfig) -> tuple[dict[str, Corpus], Splits]:
    """Reads and checks the lists. Returns the corpora by name, and the sets of all together."""
    listed = listed_locations(locations)
    if config.corpus_weights and len(config.corpus_weights) != len(listed):
        raise InputError(
            f"--corpus_weights has {len(config.corpus_weights)} numbers, but needs {len(listed)}: "
            "one for each --corpus, with commas between."
        )
    corpora = read_corpora(
        listed, allow_pipes=config.allow_pipes, sets=config.sets, needs_text=not config.teacher
    )
    splits: Splits = {}
    for corpus in corpora.values():
        for split, utterances in corpus.splits.items():
            splits.setdefault(split, []).extend(utterances)
    if "train" not in splits:
        raise InputError(
            f"{' with '.join(listed)} has no training set, only {' and '.join(splits)}. "
            "Name one with --train_sets."
        )
    for corpus in corpora.values():
        check_sets_apart(corpus)
    _check_commands(splits.values())
    check_no_overlap(splits)
    forget_recordings()
    return corpora, splits


def _own_lexicon(corpora: Mapping[str, Corpus]) -> Lexicon | None:
    """The lexicon that came with the corpora, if all have the same. Phone sets do not mix."""
    lexicons = {name: read_lexicon(own.lexicon) for name, own in corpora.items() if own.lexicon}
    if not lexicons:
        return None
    first, *others = lexicons.values()
    if len(lexicons) == len(corpora) and all(other == first for other in others):
        return first
    _LOG.warning(
        "The lexicon of %s is not used, since the corpora do not all have the same. "
        "--lexicon gives them one.",
        some_of(lexicons),
    )
    return None


def _has_audio(splits: Splits, corpora: Sequence[str]) -> bool:
    kinds = {u.audio.is_features for utterances in splits.values() for u in utterances}
    if len(kinds) > 1:
        raise InputError(f"Some sets of {some_of(corpora)} have audio, and others only feats.scp.")
    return kinds == {False}


def _chosen_frontend(
    frontend: FrontendConfig, train: Sequence[Utterance], output: PathLike, *, has_audio: bool
) -> FrontendConfig:
    """Fills in the settings that the user left to tfasr."""
    chosen = frontend.normalization
    if not has_audio:  # Which frames are loud cannot be told from features of an unknown kind.
        return FrontendConfig(normalization="utterance" if chosen in ("auto", "speech") else chosen)
    return dataclasses.replace(
        frontend,
        sample_rate=frontend.sample_rate or _default_rate(train),
        normalization=_earlier_normalization(output) if chosen == "auto" else chosen,
    )


def _shares(
    weights: Sequence[float], corpora: Sequence[str], train: Sequence[Utterance]
) -> dict[str, float]:
    """Each corpus's share of the batches, or nothing if there is no choice to make."""
    if not weights or len(corpora) == 1:
        return {}
    training = {utterance.corpus for utterance in train}
    for number, (name, weight) in enumerate(zip(corpora, weights, strict=True)):
        if weight and number not in training:
            raise InputError(f"{name} has no training set, so give it 0 in --corpus_weights.")
    return {name: weight / sum(weights) for name, weight in zip(corpora, weights, strict=True)}


def _check_commands(sets: Iterable[Sequence[Utterance]]) -> None:
    for utterance in itertools.chain.from_iterable(sets):
        audio = utterance.audio
        try:
            if audio.is_command:
                check_command(audio.location, allow_pipes=audio.allow_pipes)
        except InputError as error:
            raise InputError(f"Utterance {utterance.id}: {error}") from None


def _once_labelled(recordings: Sequence[Utterance], output: PathLike) -> list[Utterance]:
    """Returns the recordings that `output` holds, whole or cut into numbered utterances."""
    ids = stored_ids(output) if recordings else set()
    ids |= {key.rpartition("-")[0] for key in ids}
    return [recording for recording in recordings if recording.id in ids]


def _check_still_mounted(lost: Sequence[Utterance], output: PathLike) -> None:
    """Refuses to drop utterances that `output` holds because a whole folder of audio has gone."""
    for utterance in lost:
        if not (utterance.audio.is_command or is_remote(utterance.audio.location)):
            folder = Path(utterance.audio.location).parent
            if not folder.is_dir() or not any(folder.iterdir()):
                raise InputError(
                    f"{output} holds {utterance.id}, but its folder {folder} is now missing or "
                    "empty. Mount it again, or take its utterances out of the corpus."
                )


def _earlier_normalization(output: PathLike) -> str:
    """Keeping it lets the runs on a directory resume after it has been prepared again."""
    with suppress(InputError):
        if earlier := Description.read(output).frontend:
            return earlier.normalization if earlier.normalization == "utterance" else "speech"
    return "speech"


def _default_rate(utterances: Sequence[Utterance]) -> int:
    rates: Counter[int] = Counter()
    for utterance in utterances[:: len(utterances) // _FILES_ASKED_FOR_RATE + 1]:
        with suppress(InputError):  # It is reported when the utterance is loaded.
            rates[min(native_rate(utterance.audio), _HIGHEST_DEFAULT_RATE)] += 1
    return rates.most_common(1)[0][0] if rates else _HIGHEST_DEFAULT_RATE
