"""The real Parakeet TDT on a few clips of synthetic speech, through the command."""

import json
import subprocess

import pytest
import soundfile

from tests.support.commands import require, run_process

SENTENCES = {
    "weather.wav": ("en-us", "The weather is very nice today."),
    "window.flac": ("en-us", "Please close the window before you leave the house."),
    "train.mp3": ("en-us", "We will take the train to London in the morning."),
    "german.wav": ("de", "Wir gehen heute mit den Kindern in die Stadt."),
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    require("espeak-ng")
    folder = tmp_path_factory.mktemp("clips")
    spoken = folder / "spoken.wav"
    for name, (voice, text) in SENTENCES.items():
        subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", spoken, text], check=True)
        soundfile.write(folder / name, *soundfile.read(spoken))
    return folder


@pytest.fixture(scope="module")
def results(real_parakeet, clips):
    """The JSON result of each clip, by the name of its file."""
    arguments = f"--model={real_parakeet}", "--format=json", *SENTENCES
    lines = run_process("transcribe", *arguments, cwd=clips, timeout=1200).stdout.splitlines()
    return dict(zip(SENTENCES, map(json.loads, lines), strict=True))


def test_sentences_are_written_with_their_capitals_and_full_stops(results):
    wanted = {name: text for name, (_, text) in SENTENCES.items()}
    assert {name: result["text"] for name, result in results.items()} == wanted


@pytest.mark.parametrize("name", SENTENCES)
def test_the_words_follow_each_other_and_span_the_speech(results, clips, name):
    words, duration = results[name]["words"], soundfile.info(clips / name).duration
    times = [time for word in words for time in (word["start"], word["end"])]
    assert times == sorted(times)
    assert 0 <= times[0] < 0.5 and duration - 1 < times[-1] <= duration + 0.01
    assert [word["word"] for word in words] == results[name]["text"].split()
