"""Parakeet's encoder in stages: batches, and the cache of packed weights. The model is tiny."""

import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.paths import STORED
from tests.support.tiny_transformers import WAVEFORM
from tfasr import InputError
from tfasr.families.stages import stack_layout
from tfasr.inference import Recognizer, _stacked_signals, loading
from tfasr.inference.many import map_recordings
from tfasr.model_store import packed_cache

BUNDLE = STORED / "6/parakeet"
NO_MEAN = np.zeros(0, np.float32)


def frames_of(network, *signals):
    return [outputs["text"] for outputs in network.engine.encode(signals, NO_MEAN)]


def random_signals(seed, count=12):
    random = np.random.default_rng(seed)
    lengths = np.exp(random.uniform(4, 11.5, count)).astype(int)
    return [random.normal(0, random.uniform(0.01, 1), n).astype("f") for n in lengths]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of packed weights, for which the tiny network counts as large."""
    monkeypatch.setenv("TFASR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(loading, "LARGE_FILE_BYTES", 0)
    return tmp_path / "cache/packed"


@pytest.fixture
def batch_sizes(monkeypatch):
    """Notes the size of each run. A run is slow, so that callers gather meanwhile."""
    sizes, run_stages = [], _stacked_signals.run_stages

    def slow_run(runner, signals, block_hop):
        sizes.append(len(signals))
        time.sleep(0.05)
        return run_stages(runner, signals, block_hop)

    monkeypatch.setattr(_stacked_signals, "run_stages", slow_run)
    return sizes


def test_the_stored_bundle_gives_the_frames_of_transformers():
    wanted = json.loads(BUNDLE.with_name("parakeet_outputs.json").read_text())["frames_3200"]
    (found,) = frames_of(loading.load_network(BUNDLE), WAVEFORM[:3200])
    assert np.std(found - wanted) < 0.05 * np.std(wanted)


@pytest.mark.parametrize("seed", range(3))
def test_no_bit_depends_on_the_batch_the_threads_or_the_packing(seed, request, batch_sizes):
    signals, plain = random_signals(seed), loading.load_network(BUNDLE, threads=1)
    alone = [frames_of(plain, signal)[0] for signal in signals]
    folder = request.getfixturevalue("cache")
    for network in (plain, loading.load_network(BUNDLE, threads=3)):
        batch_sizes.clear()
        for found, wanted in zip(frames_of(network, *signals), alone, strict=True):
            np.testing.assert_array_equal(found, wanted)
        assert max(batch_sizes) > 2
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize("longest", range(61, 65))
def test_a_distance_keeps_its_column_modulo_four_in_any_company(longest):
    """The test above needs this only on Zen 1, so it cannot show the fault elsewhere."""
    for length in range(1, 9):
        alone, stacked = (stack_layout(lengths, 64) for lengths in ([length], [length, longest]))
        assert alone["distances"][0] % 4 == stacked["distances"][0] % 4


def test_short_recordings_and_concurrent_calls_share_runs(cache, batch_sizes):
    recognizer = Recognizer(BUNDLE, threads=1)
    clips = {str(n): WAVEFORM[100 * n : 3000 + 300 * n] for n in range(12)}
    alone = {key: recognizer.transcribe(clip) for key, clip in clips.items()}
    assert set(batch_sizes) == {1}
    assert list(recognizer.transcribe_all(clips)) == list(alone.items())
    assert max(batch_sizes) > 2
    batch_sizes.clear()
    with ThreadPoolExecutor(len(clips)) as pool:
        assert list(pool.map(recognizer.transcribe, clips.values())) == list(alone.values())
    assert max(batch_sizes) > 2


def test_a_short_signal_passes_the_long_ones_that_wait(monkeypatch):
    lengths = []

    def noting_run(runner, signals, block_hop):
        lengths.extend(map(len, signals))
        return [{"head_0": signal} for signal in signals]

    monkeypatch.setattr(_stacked_signals, "run_stages", noting_run)
    signals = [np.zeros(length, "f") for length in (400_000, 300_000, 5000)]
    frames_of(loading.load_network(BUNDLE, threads=1), *signals)
    assert lengths == [5000, 300_000, 400_000]


@pytest.mark.parametrize("damaged", ["*.xnnpack", "*.tflite"])
def test_packed_weights_are_used_again_unless_they_are_damaged(damaged, cache):
    (wanted,) = frames_of(loading.load_network(BUNDLE), WAVEFORM)
    (path,) = cache.glob(f"*/{damaged}")
    content, written = path.read_bytes(), path.stat().st_mtime_ns
    loading.load_network(BUNDLE)
    assert path.stat().st_mtime_ns == written
    path.write_bytes(content[:-5000] + bytes(5000))
    np.testing.assert_array_equal(frames_of(loading.load_network(BUNDLE), WAVEFORM)[0], wanted)


def test_a_network_goes_on_without_its_files(cache, tmp_path):
    bundle = shutil.copytree(BUNDLE, tmp_path / "bundle")
    network = loading.load_network(bundle, threads=8)
    (wanted,) = frames_of(network, WAVEFORM)
    shutil.rmtree(cache)
    for path in bundle.iterdir():
        path.write_bytes(b"")
    with ThreadPoolExecutor(8) as pool:  # The second interpreter is loaded only now.
        for (found,) in pool.map(lambda _: frames_of(network, WAVEFORM), range(32)):
            np.testing.assert_array_equal(found, wanted)


def test_a_damaged_network_is_refused_and_leaves_no_entry(cache, tmp_path):
    bundle = shutil.copytree(BUNDLE, tmp_path / "bundle")
    (path,) = bundle.glob("*-encoder.tflite")
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    with pytest.raises(InputError, match="does not match its checksum"):
        loading.load_network(bundle)
    assert not list(cache.iterdir())


def test_a_network_runs_where_the_cache_cannot_be_written(cache):
    cache.parent.write_text("A file is in the way.")
    assert len(frames_of(loading.load_network(BUNDLE), WAVEFORM)[0])


def test_the_cache_keeps_the_networks_that_were_used_last(cache):
    (path,) = map(str, BUNDLE.glob("*-encoder.tflite"))
    entries = {}
    for model in "abcad":
        files = packed_cache.packed_network(path, model)
        entries[model] = files.weights.name
        files.network.close()
        files.weights.close()
        time.sleep(0.02)
    assert set(map(str, cache.glob("*/*.xnnpack"))) == {entries[model] for model in "acd"}


def test_long_recordings_take_turns_and_end_when_nobody_waits_for_them():
    lock, running, most_running, finished = threading.Lock(), set(), [], []

    def work(number, on_read):
        for seconds in range(5, 105 if number < 4 else 10**5, 10):
            on_read(seconds)
            with lock:
                running.update([number] * (seconds > 10))
                most_running.append(len(running))
            time.sleep(0.001)
        with lock:
            running.remove(number)
        finished.append(number)
        return number

    assert list(map_recordings(work, range(4), short=8, long=2)) == [0, 1, 2, 3]
    assert max(most_running) <= 2

    threads = set(threading.enumerate())
    results = map_recordings(work, [0, 4, 5], short=3, long=3)
    assert next(results) == 0
    results.close()
    for thread in set(threading.enumerate()) - threads:
        thread.join()
    assert not {4, 5} & set(finished)
