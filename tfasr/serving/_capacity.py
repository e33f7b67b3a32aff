"""Measures how many live streams this machine can follow with a model."""

import math
import time

import numpy as np

from tfasr.compiling.speech import sample_speech
from tfasr.inference import Recognizer

_MOST_STREAMS = 128
_SPEECH_SECONDS = 5
_MESSAGE_SECONDS = 0.2
_TRIALS = 2  # The first one also pays for the network's first run.
# Near full load, the queue for the network grows long whenever several utterances end together.
_GREATEST_LOAD = 0.7


def streams_in_real_time(recognizer: Recognizer) -> int:
    """Returns the number of streams of continuous speech whose final results stay in time.

    Partial results are not counted, since a busy server makes fewer of them.
    """
    rate = recognizer.sample_rate
    speech = np.concatenate(sample_speech(None, rate))[: _SPEECH_SECONDS * rate]
    seconds = min(_seconds_to_recognize(recognizer, speech) for _ in range(_TRIALS))
    streams = _GREATEST_LOAD * recognizer.runs_at_once * _SPEECH_SECONDS / seconds
    return min(max(math.floor(streams), 1), _MOST_STREAMS)


def _seconds_to_recognize(recognizer: Recognizer, speech: np.ndarray) -> float:
    """Returns the elapsed time, or the CPU time if other programs have made that the smaller."""
    started_at, cpu_started_at = time.perf_counter(), time.process_time()
    listener = recognizer.listen()
    for samples in np.array_split(speech, round(_SPEECH_SECONDS / _MESSAGE_SECONDS)):
        listener.accept(samples)
    listener.finish()
    return min(time.perf_counter() - started_at, time.process_time() - cpu_started_at)
