"""Measures how many live streams this machine can follow with a model."""

import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tfasr.compiling.speech import sample_speech
from tfasr.inference import Recognizer

_MOST_STREAMS = 128
_MOST_TIMED_STREAMS = 16
_SPEECH_SECONDS = 5
_MESSAGE_SECONDS = 0.2
_TRIALS = 2  # The first one also pays for the network's first run.
# Near full load, the queue for the network grows long whenever several utterances end together.
_GREATEST_LOAD = 0.7


def streams_in_real_time(recognizer: Recognizer) -> int:
    """Returns the number of streams of continuous speech whose final results stay in time.

    Several streams are timed together, because stacking makes them cheaper than one alone, and
    Python's lock makes them dearer. The partial results of a model that is not causal are not
    counted, since a busy server makes fewer of them.
    """
    rate, count = recognizer.sample_rate, min(recognizer.runs_at_once, _MOST_TIMED_STREAMS)
    speech = np.concatenate(sample_speech(None, rate))[: _SPEECH_SECONDS * rate]
    seconds = min(_seconds_for_streams(recognizer, speech, count) for _ in range(_TRIALS))
    streams = _GREATEST_LOAD * count * _SPEECH_SECONDS / seconds
    return min(max(math.floor(streams), 1), _MOST_STREAMS)


def _seconds_for_streams(recognizer: Recognizer, speech: np.ndarray, count: int) -> float:
    """Returns the elapsed time, or the CPU time if other programs have made that the smaller."""
    started_at, cpu_started_at = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(_recognize, [recognizer] * count, [speech] * count))
    return min(time.perf_counter() - started_at, time.process_time() - cpu_started_at)


def _recognize(recognizer: Recognizer, speech: np.ndarray) -> None:
    listener = recognizer.listen()
    for samples in np.array_split(speech, round(_SPEECH_SECONDS / _MESSAGE_SECONDS)):
        listener.accept(samples)
        if recognizer.is_causal:
            listener.partial()
    listener.finish()
