"""The progress of `tfasr_transcribe` within and across recordings. The clock is simulated."""

import io
import logging
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from tfasr import _progress
from tfasr.audio.opening import measured_seconds, rereadable
from tfasr.audio.sources import AudioSource


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(_progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_one_long_recording_logs_its_place_and_the_time_left(clock, caplog):
    caplog.set_level(logging.INFO, "tfasr")
    with _progress.showing(1, {"talk": 3450.0}.get) as progress:
        for clock.now in range(0, 70, 10):
            progress.update("talk", 10 * clock.now)
    assert caplog.messages == [
        "At talk 0:05:00 of 0:57:30, 6 min left.",
        "At talk 0:10:00 of 0:57:30, 5 min left.",
    ]


def test_a_short_job_logs_and_measures_nothing(clock, caplog):
    caplog.set_level(logging.INFO, "tfasr")
    with _progress.showing(1, pytest.fail) as progress:
        progress.update("word", 0)
        clock.now = 1
        progress.update("word", 5)
    assert not caplog.messages


def test_a_recording_that_failed_counts_as_done_with_the_next(clock):
    counts = []
    progress = _progress.Progress(lambda key: 100.0, lambda place, done: counts.append(done))
    for key in ("failed", "whole", "half"):
        progress.update(key, 0)
    progress.finish("whole")
    clock.now = 5
    progress.update("half", 50)
    assert counts == [0, 0, 0, 2.5]


def test_the_bar_of_a_terminal_moves_within_a_recording(clock, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    with _progress.showing(1, lambda key: 200.0) as progress:
        progress.update("[b]talk", 0)
        clock.now = 5
        progress.update("[b]talk", 50)
    assert "[b]talk 0:00:50 of 0:03:20" in terminal.getvalue() and "25%" in terminal.getvalue()


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_the_length_of_a_file_or_of_a_pipe_that_has_been_read_is_measured(tmp_path, name):
    soundfile.write(tmp_path / name, np.zeros(32000), 16000)
    command = AudioSource(f"cat {tmp_path / name} |", extended=True, allow_pipes=True)
    assert measured_seconds(command) is None
    for source in (AudioSource(str(tmp_path / name)), rereadable(command)):
        assert measured_seconds(source) == pytest.approx(2, abs=0.1)
