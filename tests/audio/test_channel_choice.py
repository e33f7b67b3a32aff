"""Channels without speech, and late copies, stay out of the mix. The speech is synthetic."""

import io
from pathlib import Path

import numpy as np
import pytest
import soundfile

import tfasr
from benchmarks.real_life.channels import RATE, above, delayed, hum, music, timecode
from tfasr import InputError
from tfasr.audio.sources import array_source
from tfasr.formats import read_audio
from tfasr.inference import Transcript, Word
from tfasr.inference._channels import ChannelListener, split_channels

COUNT = 6 * RATE


def voice(name):
    samples = read_audio(
        Path(tfasr.__file__).parent / f"recipes/demo/audio/{name}.opus", sample_rate=RATE
    )
    samples = np.pad(samples[: COUNT - 2 * RATE], RATE)
    return 0.02 * samples / samples.std() + np.random.default_rng(0).normal(0, 2e-5, COUNT)


def hiss(seed=0):
    return np.random.default_rng(seed).normal(size=COUNT)


def chords(seed=0):
    return music(COUNT, np.random.default_rng(seed))


def together(*channels):
    return np.stack(channels, axis=1).astype(np.float32)


def mix(samples, **options):
    soundfile.write(file := io.BytesIO(), samples, RATE, "FLOAT", format="WAV")
    return read_audio(file.getvalue(), sample_rate=RATE, **options)


def recognised(samples):
    blocks = split_channels(array_source(samples, RATE), RATE).blocks
    return [np.concatenate(list(own)) for own in blocks.values()]


def recognised_live(samples, pieces=9):
    """The samples of each listener whose result was used, and the results."""
    finished = []

    class Recorder:
        def __init__(self):
            self.blocks = []

        def accept(self, block):
            self.blocks.append(block)
            return []

        def finish(self):
            finished.append(np.concatenate(self.blocks))
            return [Transcript("a", [Word("a", 0.0, len(finished[-1]) / RATE, 1.0)])]

    listener = ChannelListener(Recorder, sample_rate=RATE, space=" ", nbest=1)
    for piece in np.array_split(samples, pieces):
        listener.accept(piece)
    return finished, listener.finish()


@pytest.fixture(scope="module")
def speech():
    return voice("f2")


LAYOUTS = {
    "hiss": lambda speech: [speech, above(hiss(), speech, 12)],
    "hum": lambda speech: [above(hum(COUNT), speech, 12), speech],
    "timecode": lambda speech: [speech, above(timecode(COUNT), speech, 12)],
    "silence": lambda speech: [0 * speech, speech],
    "music far louder": lambda speech: [speech, above(chords(), speech, 30)],
    "5.1": lambda speech: [speech if n == 2 else above(chords(n), speech, 3) for n in range(6)],
    "late copy": lambda speech: [speech, delayed(speech, 0.6)],
    "louder late copy": lambda speech: [2 * delayed(speech, 0.13), speech],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_only_the_channel_with_the_speech_is_read_and_recognised(speech, layout):
    samples, wanted = together(*LAYOUTS[layout](speech)), np.float32(speech)
    np.testing.assert_array_equal(mix(samples), wanted)
    np.testing.assert_array_equal(recognised(samples), [wanted])
    (live,), (result,) = recognised_live(samples)
    assert len(live) >= COUNT - RATE  # The speech begins after a second.
    np.testing.assert_array_equal(live, wanted[-len(live) :])
    assert result.words[0].end == COUNT / RATE


def test_real_noise_is_left_out(speech, shared):
    paths = sorted((shared / "noise/train").glob("*.ogg"))[::3]
    layouts = [together(speech, above(read_audio(p, sample_rate=RATE), speech, 6)) for p in paths]
    left_out = [np.array_equal(mix(samples), samples[:, 0]) for samples in layouts]
    assert np.mean(left_out) >= 0.8


@pytest.mark.parametrize("gain", [1, 0.01])
@pytest.mark.parametrize("noise_db", [-20, 0, 10])
def test_the_only_speech_is_kept_however_quiet_or_noisy(speech, gain, noise_db):
    for seed, noise in enumerate((hiss(), chords())):
        noisy = np.float32(gain * (speech + above(noise, speech, noise_db)))
        for other in (hiss(1), chords(seed + 1)):
            found = recognised(together(above(other, speech, 10), noisy))
            assert any(np.array_equal(own, noisy) for own in found)


def test_ordinary_stereo_and_calls_keep_both_channels_in_the_mix(speech):
    other = voice("m3")
    one_word = np.where(np.arange(COUNT) < 1.6 * RATE, other, 0)
    for second in (0.5 * delayed(speech, 0.001), other, one_word + 0.1 * delayed(speech, 0.3)):
        samples = together(speech, second)
        assert abs(np.abs(mix(samples)) - np.abs(samples.mean(axis=1))).max() < 1e-6


def test_a_speaker_who_follows_music_on_hold_is_recognised_live_from_the_first_word(speech):
    music_then_voice = np.concatenate([above(chords(), speech, 0), voice("m3")])
    samples = together(np.pad(speech, (0, COUNT)), music_then_voice)
    (_, second), results = recognised_live(samples)
    assert [result.channels for result in results] == [[0], [1]]
    assert len(second) >= COUNT - RATE
    np.testing.assert_array_equal(second, samples[-len(second) :, 1])
    assert recognised_live(samples, pieces=301)[1] == results


def test_a_recording_over_the_limit_is_refused_before_its_channels_are_chosen(speech):
    with pytest.raises(InputError, match="longer than 2 s"):
        mix(together(speech, speech), max_seconds=2)


@pytest.mark.parametrize("read", [mix, recognised, recognised_live])
def test_a_channel_with_sound_is_never_left_out_silently(read, speech, caplog):
    read(together(speech, 0 * speech))
    assert not caplog.text
    read(together(speech, delayed(speech, 0.6)))
    assert caplog.text.count("channel 1 is left out") == 1
