"""Keeps the speech of dev and test clips out of the recordings that they were cut from.

People often transcribe a few clips of their recordings, and give the whole recordings to a teacher.
Its words show where a clip may lie. The waveforms then tell the same audio from another reading.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from tfasr._errors import InputError, some_of
from tfasr.audio.sources import AudioSource, Member
from tfasr.formats import read_audio
from tfasr.formats.corpora import Utterance
from tfasr.formats.words import caseless, spoken

_PHRASE_BYTES = 12  # About three English words, or four Chinese characters.
_LEAST_SHARE_OF_PHRASES = 0.2  # The teacher errs, and a clip may span two utterances.
_CANDIDATES_FOR_A_CLIP = 5
_RATE = 8000
_LEAST_OVERLAP_SHARE = 1 / 3
# Copies as MP3, Opus or mu-law reach 0.6 or more, and one speaker's repetitions seldom 0.4.
_LEAST_CORRELATION = 0.5
_TOLERATED_OVERLAP_SECONDS = 0.25  # An utterance has so much of the pause beside its words.

_Recording = tuple[str, Member | None]
_Spans = dict[_Recording, list[tuple[float, float]]]


def without_held_out_speech(
    splits: Mapping[str, Sequence[Utterance]], channel: int
) -> tuple[list[Utterance], list[str]]:
    """Returns the training set less the model-labelled utterances that overlap a held-out clip.

    With it come any lines for the summary. `channel` is the user's setting.
    """
    train = splits["train"]
    labelled = [utterance for utterance in train if utterance.labelled_by_model]
    if not labelled:
        return list(train), []
    clips = [*splits.get("dev", ()), *splits.get("test", ())]
    spans: _Spans = defaultdict(list)
    found = []
    for clip, candidates in zip(clips, _with_similar_words(clips, labelled), strict=True):
        for candidate in candidates:
            if span := _span_in_recording(clip.audio.with_channel(channel), candidate.audio):
                spans[_recording(candidate.audio)].append(span)
                found.append(clip.id)
    kept = [u for u in train if not (u.labelled_by_model and _overlaps(u.audio, spans))]
    if len(kept) == len(train):
        return kept, []
    clip_names = some_of(dict.fromkeys(found))
    if not kept:
        raise InputError(f"No training utterance is left beside the held-out clips {clip_names}.")
    return kept, [
        f"Left out {len(train) - len(kept)} training utterances, whose audio is also in the dev or "
        f"test set, as {clip_names}."
    ]


def _phrases(text: str) -> set[bytes]:
    letters = "".join(caseless(spoken(text, "drop")).split()).encode()
    return {letters[i : i + _PHRASE_BYTES] for i in range(len(letters) - _PHRASE_BYTES + 1)}


def _with_similar_words(
    clips: Sequence[Utterance], utterances: Sequence[Utterance]
) -> list[list[Utterance]]:
    """Returns, for each clip, the few utterances that share most of their phrases with it."""
    of_clips = [_phrases(clip.text) for clip in clips]
    clips_with: dict[bytes, list[int]] = defaultdict(list)
    for number, phrases in enumerate(of_clips):
        for phrase in phrases:
            clips_with[phrase].append(number)
    best: list[list[tuple[float, int]]] = [[] for _ in clips]
    for position, utterance in enumerate(utterances):
        own = _phrases(utterance.text)
        owners = (clips_with[phrase] for phrase in own if phrase in clips_with)
        for number, count in Counter(itertools.chain.from_iterable(owners)).items():
            share = count / min(len(own), len(of_clips[number]))
            if share >= _LEAST_SHARE_OF_PHRASES:
                heapq.heappush(best[number], (share, position))
                if len(best[number]) > _CANDIDATES_FOR_A_CLIP:
                    heapq.heappop(best[number])
    return [[utterances[position] for _, position in heap] for heap in best]


def _span_in_recording(clip: AudioSource, part: AudioSource) -> tuple[float, float] | None:
    """Returns the clip's start and end in the recording of `part`, if the two share audio."""
    try:
        samples, others = (read_audio(audio, sample_rate=_RATE) for audio in (clip, part))
    except InputError:  # Preparation reports it.
        return None
    lag, correlation = _best_lag(samples, others)
    if correlation < _LEAST_CORRELATION:
        return None
    start = part.start_seconds + lag / _RATE
    return start, start + len(samples) / _RATE


def _best_lag(clip: np.ndarray, other: np.ndarray) -> tuple[int, float]:
    """Returns the sample of `other` at which `clip` best begins, and how well they then correlate.

    The correlation is from 0 to 1. It is 0 if the two overlap too little to judge.
    """
    if not (len(clip) and len(other)):
        return 0, 0.0
    products = np.abs(scipy.signal.correlate(other, clip, method="fft"))
    lag = int(products.argmax()) - len(clip) + 1
    start, end = max(lag, 0), min(lag + len(clip), len(other))
    if end - start < _LEAST_OVERLAP_SHARE * min(len(clip), len(other)):
        return lag, 0.0
    norms = np.linalg.norm(other[start:end]) * np.linalg.norm(clip[start - lag : end - lag])
    return lag, float(products.max() / norms) if norms else 0.0


def _recording(audio: AudioSource) -> _Recording:
    return audio.location, audio.member


def _overlaps(audio: AudioSource, spans: _Spans) -> bool:
    return any(
        min(end, audio.end_seconds) - max(start, audio.start_seconds) > _TOLERATED_OVERLAP_SECONDS
        for start, end in spans.get(_recording(audio), ())
    )
