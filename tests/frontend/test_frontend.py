import kaldi_native_fbank
import kaldiio
import numpy as np
import pytest
import tensorflow as tf

from tfasr import frontend
from tfasr.config import AugmentConfig, FrontendConfig
from tfasr.formats import read_audio
from tfasr.frontend.frontend import Frontend
from tfasr.frontend.normalization import Moments

HIRES = {"use_energy": False, "num_mel_bins": 40, "num_ceps": 40, "high_hertz": -400}


def table(path):
    return dict(kaldiio.load_ark(path))


@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        ("fbank23", frontend.fbank, {"num_mel_bins": 23}),
        ("fbank40", frontend.fbank, {"num_mel_bins": 40}),
        ("fbank40_nosnip", frontend.fbank, {"num_mel_bins": 40, "snip_edges": False}),
        ("mfcc13", frontend.mfcc, {}),
        ("mfcc13_noenergy", frontend.mfcc, {"use_energy": False}),
        ("mfcc40_hires", frontend.mfcc, HIRES),
    ],
)
def test_features_equal_kaldis(kaldi_formats, name, function, options):
    for key, wanted in table(f"feats/{name}.ark").items():
        speaker, utterance, _ = key.split("-")
        waveform = read_audio(f"wav/{utterance}-{speaker}-b.wav", sample_rate=16000)
        got = function(waveform, sample_rate=16000, **options)
        np.testing.assert_allclose(got, wanted, atol=1e-3, rtol=0)


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100])
def test_fbank_equals_kaldi_native_fbank_at_other_rates(rate):
    waveform = np.random.default_rng(0).uniform(-0.1, 0.1, rate // 3).astype(np.float32)
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    peer = kaldi_native_fbank.OnlineFbank(options)
    peer.accept_waveform(rate, (waveform * 32768).tolist())
    wanted = [peer.get_frame(t) for t in range(peer.num_frames_ready)]
    got = frontend.fbank(waveform, sample_rate=rate, num_mel_bins=23)
    np.testing.assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.parametrize(("source", "prefix"), [("feats/mfcc13", ""), ("context/short", "short_")])
def test_splicing_and_deltas_equal_kaldis(kaldi_formats, source, prefix):
    spliced, deltas = (table(f"context/{prefix}{name}.ark") for name in ("splice_l2_r2", "deltas"))
    for key, frames in table(f"{source}.ark").items():
        np.testing.assert_array_equal(frontend.splice(frames, left=2, right=2), spliced[key])
        np.testing.assert_allclose(frontend.add_deltas(frames), deltas[key], atol=1e-4)


def test_normalisation_equals_kaldis(kaldi_formats):
    features = table("feats/mfcc13.ark")
    by_speaker = table("cmvn/applied_speaker_mean.ark")
    overall = sum(map(Moments.of, features.values()), Moments())
    for key, wanted in table("cmvn/applied_global_meanvar.ark").items():
        got = frontend.normalize(features[key], mean=overall.mean, deviation=overall.deviation)
        np.testing.assert_allclose(got, wanted, atol=1e-4)
        own = sum((Moments.of(v) for k, v in features.items() if k[:4] == key[:4]), Moments())
        got = frontend.normalize(features[key], mean=own.mean)
        np.testing.assert_allclose(got, by_speaker[key], atol=1e-4)
    alone = "mcen-an130-b"
    np.testing.assert_allclose(frontend.normalize(features[alone]), by_speaker[alone], atol=1e-4)


def test_splicing_repeats_the_edges_under_unknown_shapes():
    splice = tf.function(
        lambda x: frontend.splice(x, left=2, right=1), input_signature=[tf.TensorSpec([None, None])]
    )
    assert splice([[1.0], [2.0]]).numpy().tolist() == [[1, 1, 1, 2], [1, 1, 2, 2]]
    assert splice(tf.zeros([0, 3])).shape == [0, 12]
    with pytest.raises(ValueError, match="0 or more"):
        frontend.splice([[1.0]], left=-1, right=0)


def test_the_spectrogram_equals_numpys():
    waveform = np.random.default_rng(0).uniform(-1, 1, 800)
    frames = np.lib.stride_tricks.sliding_window_view(waveform * 32768, 320)[::160]
    wanted = 2 * np.log(np.abs(np.fft.rfft(frames * np.hanning(320))))
    np.testing.assert_allclose(
        frontend.log_spectrogram(waveform, sample_rate=16000), wanted, atol=1e-3
    )
    assert wanted.shape == (4, 161)


@pytest.mark.parametrize("kind", ["fbank", "mfcc", "spectrogram"])
@pytest.mark.parametrize(("samples", "frames"), [(0, 0), (100, 0), (420, 1)])
def test_short_clips_and_digital_silence_give_empty_or_finite_features(kind, samples, frames):
    config = FrontendConfig(feature_type=kind, sample_rate=16000, delta_order=2)
    features = frontend.normalize(Frontend(config).features(tf.zeros([samples])))
    assert len(features) == frames and np.isfinite(features).all()


@pytest.mark.parametrize("factor", [0.5, 0.9, 1.0, 1.13, 2.0])
def test_changing_speed_scales_pitch_and_length(factor):
    faster = frontend.change_speed(np.sin(0.3 * np.arange(4000)), factor).numpy()
    assert len(faster) == int(4000 / factor)
    wanted = np.sin(0.3 * factor * np.arange(len(faster)))
    np.testing.assert_allclose(faster[40:-40], wanted[40:-40], atol=5e-3)


def test_speeding_up_does_not_alias():
    assert np.abs(frontend.change_speed(np.sin(3.0 * np.arange(4000)), 1.5)[40:-40]).max() < 0.01


def test_spec_augment_zeroes_whole_bands_and_stretches_by_its_seed():
    config = AugmentConfig(frequency_mask_share=0.15, time_masks_per_second=1, time_mask_frames=10)
    ones = tf.ones([300, 40])
    first, again, other = (
        frontend.spec_augment(ones, config, seed=[s, 0]).numpy() for s in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    times, bands = first.max(axis=1), first.max(axis=0)
    np.testing.assert_array_equal(first, np.outer(times, bands))
    assert 270 <= times.sum() < 300 and 28 <= bands.sum() < 40


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("seconds", [0, 0.026, 0.4])
def test_the_native_filterbank_equals_its_plain_twin(simd, rate, seconds):
    waveform = tf.constant(
        np.random.default_rng(0).normal(0.1, 0.1, int(seconds * rate)), "float32"
    )
    results = []
    for native in (False, True):
        with tf.GradientTape() as tape:
            tape.watch(waveform)
            frames = frontend.mfcc(waveform, sample_rate=rate, native=native)
        results.append((frames, tf.convert_to_tensor(tape.gradient(frames, waveform))))
    for plain, fast in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=2e-3 * np.abs(plain).max(initial=1))
