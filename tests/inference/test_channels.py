"""Calls with a speaker on each channel, and the forms of audio that a recogniser takes."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import webvtt

from tests.support.commands import run
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.audio.channels import ChannelSurvey
from tfasr.decoding import score
from tfasr.formats.transcripts.channel_results import merged
from tfasr.inference import Alternative, Recognizer, Transcript, Word

FIRST, SECOND = "ab bad ab ab", "cd cd bad"


def placed(text, start, seed):
    samples = np.random.default_rng(seed).normal(0, 0.003, 5 * RATE).astype(np.float32)
    spoken = speak(text, seed)
    samples[int(start * RATE) :][: len(spoken)] = spoken
    return samples


def call(second_starts=0.6, crosstalk=0.0):
    first, second = placed(FIRST, 0, seed=1), placed(SECOND, second_starts, seed=2)
    return np.stack([first + crosstalk * second, second + crosstalk * first], axis=1)


def text_on(channel, results):
    pairs = [pair for result in results for pair in zip(result.words, result.channels, strict=True)]
    return " ".join(word.word for word, own in pairs if own == channel)


def surveyed(*channels):
    survey = ChannelSurvey(len(channels), RATE)
    for block in np.array_split(np.stack(channels, axis=1), 100):
        survey.add(block)
    survey.finish()
    return survey


@pytest.fixture(scope="module")
def recognizer(trained):
    return Recognizer(trained)


def test_only_channels_with_different_speech_are_parted():
    first, second = call().T
    hiss = np.random.default_rng(0).normal(0, 0.01, len(first)).astype(np.float32)
    for other in (first, -first, 0.1 * first, np.roll(first, 80)):
        assert surveyed(first, other).groups() in ([[0, 1]], [[1, 0]])
    for other in (0 * first, hiss):
        assert surveyed(first, other).groups() == [[0]]
    assert surveyed(*call(crosstalk=0.5).T).groups() == [[0, 1]]
    assert surveyed(first, 0.03 * second).groups() == [[0], [1]]
    assert surveyed(first, second, first, 0 * first).groups() == [[0, 2], [1]]


@pytest.mark.parametrize("delay", [0, 0.192])
def test_an_echo_of_the_other_speaker_is_known_as_crosstalk(delay):
    first, second = call(second_starts=3).T
    survey = surveyed(first, second + 0.1 * np.roll(first, int(delay * RATE)))
    assert survey.groups() == [[0], [1]]
    assert survey.is_crosstalk([1], 0.15 + delay, 0.39 + delay)
    assert not survey.is_crosstalk([0], 0.15, 0.39) and not survey.is_crosstalk([1], 3.15, 3.39)


def test_overlapping_phrases_stay_whole_in_text_alternatives_and_subtitles():
    def result(starts, best, other, log_weight):
        words = [Word(w, t, t + 0.4, 1.0) for w, t in zip(best.split(), starts, strict=True)]
        return Transcript(best, words, [Alternative(best, 0), Alternative(other, log_weight)])

    results = {
        0: result([0, 0.5, 1, 5], "how are you good", "how are you could be", -1),
        1: result([0.7, 1.2, 5], "fine thanks echo", "find thanks echo", -2),
    }
    both = merged(results, " ", 4, lambda channel, word: word.word == "echo")
    assert [word.word for word in both.words] == ["how", "are", "fine", "you", "thanks", "good"]
    assert both.channels == [0, 0, 1, 0, 1, 0]
    assert both.alternatives == [
        (both.text, 0),
        ("how are you fine thanks could be", -1),
        ("how are you find thanks good", -2),
        ("how are you find thanks could be", -3),
    ]
    assert both.text == "how are you fine thanks good"
    assert both.formatted("srt", "a").startswith(
        "1\n00:00:00,000 --> 00:00:01,700\n[channel 0] how are you\n\n"
        "2\n00:00:00,700 --> 00:00:01,900\n[channel 1] fine thanks\n\n"
    )
    assert replace(both, alternatives=[]).formatted("text", "a") == (
        "a [channel 0] how are you [channel 1] fine thanks [channel 0] good\n"
    )
    assert score({"a": both.text}, {"a": both.labelled_text()}).wer == 0
    captions = webvtt.from_buffer(io.StringIO(both.formatted("vtt", "a")))
    assert [(caption.voice, caption.text) for caption in captions] == [
        ("Channel 0", "how are you"),
        ("Channel 1", "fine thanks"),
        ("Channel 0", "good"),
    ]


def test_a_label_counts_in_the_width_of_a_subtitle_and_one_speaker_needs_none():
    words = [Word("word", 0.2 * n, 0.2 * n + 0.2, 1.0) for n in range(33)]
    text = " ".join(word.word for word in words)
    two = Transcript(text, words, channels=[0] * 16 + [1] * 17).formatted("srt", "a")
    assert max(map(len, two.splitlines())) <= 42 and two.count("word") == 33
    for format in ("text", "srt", "vtt"):
        one = Transcript(text, words, channels=[1] * 33).formatted(format, "a")
        assert one == Transcript(text, words).formatted(format, "a")


def test_a_call_is_recognised_apart_and_each_word_has_its_channel(trained, tmp_path):
    soundfile.write(tmp_path / "call.wav", call(), RATE)
    (tmp_path / "wav.scp").write_text("call cat call.wav |")
    command = ("transcribe", f"--model={trained}")
    flags = ("--format=json", "--wav_scp=wav.scp", "--allow_pipes")
    result = json.loads(run(*command, *flags, cwd=tmp_path).stdout)
    assert result["text"] == f"{FIRST} {SECOND}"
    starts = [word["start"] for word in result["words"]]
    assert starts == sorted(starts)
    assert [word["word"] for word in result["words"] if word["channel"] == 1] == SECOND.split()
    lines = run(*command, "--format=ctm", "call.wav", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[4] for line in lines if line.split()[1] == "2"] == SECOND.split()


def test_crosstalk_is_not_transcribed_twice(recognizer):
    assert recognizer.transcribe(call(second_starts=3, crosstalk=0.15)) == f"{FIRST} {SECOND}"


@pytest.mark.parametrize("gain", [1, -1])
def test_ordinary_stereo_is_mixed_in_either_phase(recognizer, gain):
    stereo = np.outer(speak(FIRST), [1, gain])
    result, listener = recognizer.recognize(stereo), recognizer.listen()
    assert (result.text, result.channels) == (FIRST, [])
    live = listener.accept(stereo) + listener.finish()
    assert [(result.text, result.channels) for result in live] == [(FIRST, [])]


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_live_call_is_recognised_apart(recognizer, order):
    samples, listener = call(second_starts=1)[:, order], recognizer.listen()
    results = [result for piece in np.array_split(samples, 7) for result in listener.accept(piece)]
    results += listener.finish()
    assert [text_on(channel, results) for channel in order] == [FIRST, SECOND]
    starts = sorted(word.start for result in results for word in result.words)
    assert starts == pytest.approx([w.start for w in recognizer.recognize(samples).words], abs=0.15)


def test_bytes_files_and_integer_arrays_at_any_rate_are_recognised(recognizer):
    samples = np.int16(speak(FIRST, rate=16000) * 32767)
    soundfile.write(file := io.BytesIO(), samples, 16000, format="FLAC")
    file.seek(0)
    assert recognizer.transcribe(file) == recognizer.transcribe(file.getvalue()) == FIRST
    assert recognizer.recognize(samples, sample_rate=16000).text == FIRST
    with pytest.raises(InputError, match="sample_rate goes with an array"):
        recognizer.transcribe(file, sample_rate=16000)
