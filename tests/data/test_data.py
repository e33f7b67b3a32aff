import json
import shutil

import numpy as np
import pytest
import soundfile
import tensorflow as tf

from tests.support.files import read_manifest, write_manifest
from tests.support.tone_corpus import RATE, speak, write_tone_corpus
from tfasr import InputError
from tfasr.config import AugmentConfig, FrontendConfig, JobConfig, PrepareConfig
from tfasr.data import dataset as _dataset
from tfasr.data import prepare_corpus, read_utterances
from tfasr.data import shards as _shards
from tfasr.data.batches import Position, Replica
from tfasr.data.dataset import Dataset, Split, read_waveform
from tfasr.data.description import Row
from tfasr.data.sequences import SequenceBatches
from tfasr.formats import read_audio
from tfasr.frontend.frontend import Frontend

THREE_SHARDS = PrepareConfig(utterances_per_shard=14)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def sharded(corpus, tmp_path_factory):
    prepare_corpus(corpus, folder := tmp_path_factory.mktemp("sharded"), config=THREE_SHARDS)
    return folder


def test_shards_are_plain_sequence_examples_that_hold_the_audio_exactly(corpus, data):
    record = next(iter(tf.data.TFRecordDataset(str(data / "train/00000.tfrecord"))))
    context = tf.train.SequenceExample.FromString(record.numpy()).context.feature
    assert context["id"].bytes_list.value == [b"train0"]
    wanted = read_audio(corpus / "wav/train7.wav", sample_rate=RATE)
    np.testing.assert_array_equal(read_waveform(Dataset(data).train.rows[7]), wanted)
    assert (
        "train: 40 utterances, 5 speakers, 0.01 hours, 0 skipped"
        in (data / "summary.txt").read_text()
    )


def test_statistics_are_those_of_the_training_set(data):
    dataset = Dataset(data)
    frames = np.concatenate([dataset.frontend(read_waveform(row)) for row in dataset.train.rows])
    np.testing.assert_allclose(frames.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(frames.std(axis=0), 1, atol=1e-3)


def test_speakers_are_held_out_and_normalised_by_their_own_means(tmp_path):
    corpus = write_tone_corpus(tmp_path / "corpus", sizes=(15,))
    prepare_corpus(corpus, tmp_path, frontend=FrontendConfig(normalization="speaker"))
    dataset = Dataset(tmp_path)
    (held,) = {row.speaker for row in dataset.dev.rows}
    assert held not in {row.speaker for row in dataset.train.rows}
    batch = SequenceBatches(dataset.dev, dataset.frontend, 3).feed(Position(), Replica()).next()
    np.testing.assert_allclose(np.sum(batch.features, axis=(0, 1)), 0, atol=0.01)
    assert np.abs(np.sum(batch.features[0], axis=0)).max() > 1


def test_a_word_that_the_lexicon_lacks_is_named_once_and_without_its_punctuation(tmp_path):
    corpus = write_tone_corpus(tmp_path / "corpus", sizes=(6, 1, 1))
    (entry,) = read_manifest(corpus / "test.jsonl")
    write_manifest(corpus / "test.jsonl", [{**entry, "text": "Zzz, ab, zzz yyy."}])
    prepare_corpus(corpus, tmp_path, config=PrepareConfig(punctuation="keep"))
    assert "kept: the lexicon lacks zzz, yyy.\n" in (tmp_path / "summary.txt").read_text()


def test_unusable_training_utterances_are_listed_and_test_utterances_are_never_skipped(tmp_path):
    corpus = write_tone_corpus(tmp_path / "corpus", sizes=(6, 1, 1))
    soundfile.write(corpus / "short.wav", np.zeros(10), RATE)
    soundfile.write(corpus / "long.wav", speak("ab " * 20), RATE)
    extra = [{"key": f"{name}.wav", "text": "AB zzz"} for name in ("short", "long", "gone")]
    write_manifest(corpus / "train.jsonl", read_manifest(corpus / "train.jsonl") + extra)
    extra = [{**entry, "id": f"test-{entry['key'][:-4]}"} for entry in extra]
    write_manifest(corpus / "test.jsonl", extra[:2])
    prepare_corpus(corpus, tmp_path, config=PrepareConfig(max_seconds=5))
    summary = (tmp_path / "summary.txt").read_text()
    assert all(f"train {name} skipped" in summary for name in ("short", "long", "gone"))
    assert "test test-long kept: the lexicon lacks zzz" in summary
    assert [row.text for row in Dataset(tmp_path).split("test").rows] == ["ab zzz"] * 2
    write_manifest(corpus / "test.jsonl", extra)
    with pytest.raises(InputError, match="Utterance test-gone: There is no audio file"):
        prepare_corpus(corpus, tmp_path)


def test_an_interrupted_preparation_leaves_no_false_shard_and_is_finished(
    corpus, sharded, tmp_path, monkeypatch
):
    def die_half_way(record, serialize=_shards.serialize, **options):
        if record.id == "train20":
            raise KeyboardInterrupt
        return serialize(record, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_shards, "serialize", die_half_way)
        prepare_corpus(corpus, tmp_path, config=THREE_SHARDS)
    assert [path.name for path in tmp_path.rglob("*.tfrecord")] == ["00000.tfrecord"]
    with pytest.raises(InputError, match="Run tfasr_prepare"):
        Dataset(tmp_path)
    written = (tmp_path / "train/00000.tfrecord").stat().st_mtime_ns
    (tmp_path / "train/.00001.tfrecord.1.partial").write_text("left by kill -9")
    prepare_corpus(corpus, tmp_path, config=THREE_SHARDS)
    assert contents(tmp_path) == contents(sharded)
    assert (tmp_path / "train/00000.tfrecord").stat().st_mtime_ns == written


def test_jobs_together_write_what_one_run_writes(corpus, sharded, tmp_path):
    for job in (2, 1):
        assert not (tmp_path / "dataset.json").exists()
        prepare_corpus(corpus, tmp_path, config=THREE_SHARDS, job=JobConfig(job=job, num_jobs=2))
    assert contents(tmp_path) == contents(sharded)


@pytest.mark.parametrize("damage", ["flip", "flip in a large corpus", "cut"])
def test_a_damaged_shard_is_named(sharded, tmp_path, monkeypatch, damage):
    shard = shutil.copytree(sharded, tmp_path / "data") / "train/00001.tfrecord"
    content = bytearray(shard.read_bytes())
    content[30000] ^= 1
    shard.write_bytes(content[:-9] if damage == "cut" else content)
    if "large" in damage:
        monkeypatch.setattr(_dataset, "_BYTES_VERIFIED_AT_ONCE", 0)
    with pytest.raises(InputError, match=r"00001\.tfrecord"):
        dataset = Dataset(tmp_path / "data")
        SequenceBatches(dataset.train, dataset.frontend, 40).feed(Position(), Replica()).next()


def test_a_later_format_version_is_refused(sharded, tmp_path):
    path = shutil.copytree(sharded, tmp_path / "data") / "dataset.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 99}))
    with pytest.raises(InputError, match=r"version 99.*Upgrade"):
        Dataset(tmp_path / "data")


def test_sortagrad_orders_the_first_epochs_and_later_ones_are_bucketed_and_shuffled(data):
    dataset = Dataset(data)
    batches = SequenceBatches(dataset.train, dataset.frontend, 4, seed=1, sortagrad_epochs=1)
    first, second, third = (np.array(batches.plan(epoch).batches) for epoch in range(3))
    lengths = dataset.train.lengths
    assert (np.diff(lengths[first].ravel()) >= 0).all()
    assert (np.diff(lengths[second].max(axis=1)) < 0).any() and (second != third).any()
    assert sorted(second.ravel()) == list(range(40))
    assert lengths[second].max(axis=1).sum() * 4 < 1.15 * lengths.sum()


def test_a_feed_resumes_exactly_and_replicas_share_its_batches(data):
    dataset = Dataset(data)
    batches = SequenceBatches(dataset.train, dataset.frontend, 13, augment=AugmentConfig(), seed=3)
    whole = batches.feed(Position(), Replica())
    parts = [batches.feed(Position(0, 2), Replica(number, 2)) for number in range(2)]
    for batch in [whole.next() for _ in range(6)][2:]:
        wanted = {int(row): i for i, row in enumerate(batch.rows) if row >= 0}
        for part in (feed.next() for feed in parts):
            for row, length, frames in zip(part.rows, part.lengths, part.features, strict=True):
                assert (row < 0) == (length == 0)
                if row >= 0:
                    same = batch.features[wanted.pop(int(row))]
                    np.testing.assert_array_equal(frames[:length], same[:length])
        assert not wanted


def test_utterances_are_read_as_plain_dictionaries(corpus, data):
    utterances, entries = read_utterances(data, "test"), read_manifest(corpus / "test.jsonl")
    assert len(utterances) == 6
    for utterance, entry in zip(utterances.as_numpy_iterator(), entries, strict=True):
        assert [utterance[k].decode() for k in ("text", "speaker")] == [
            entry["text"],
            entry["speaker"],
        ]
        wanted = read_audio(corpus / f"wav/{utterance['id'].decode()}.wav", sample_rate=RATE)
        np.testing.assert_array_equal(utterance["waveform"], wanted)


def test_batches_in_seconds_have_little_padding_and_a_long_utterance_stands_alone():
    lengths = np.append(np.random.default_rng(0).uniform(2, 17, 1500), 390) * RATE
    rows = [Row("", "", "", None, 0, int(length), "") for length in lengths]
    frontend = Frontend(FrontendConfig(sample_rate=RATE))
    batches = SequenceBatches(
        Split(rows, "", {}), frontend, batch_seconds=100, augment=AugmentConfig(), seed=0
    )
    plan, lengths = batches.plan(1).batches, batches.plan(1).lengths
    seconds = [lengths[batch] / RATE for batch in plan]
    padded = np.array([len(part) * part.max() for part in seconds])
    assert sorted(np.concatenate(plan)) == list(range(1501)) and [1500] in map(list, plan)
    assert padded.sum() < 1.08 * np.concatenate(seconds).sum() and np.sort(padded)[-2] < 125


def test_batches_are_the_same_for_any_number_of_threads(data, monkeypatch):
    dataset, epochs = Dataset(data), []
    for threads in "14":
        monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", threads)
        batches = SequenceBatches(
            dataset.train, dataset.frontend, 4, augment=AugmentConfig(), seed=3
        )
        feed = batches.feed(Position(), Replica())
        epochs.append([feed.next().features.numpy() for _ in range(15)])
    assert all(map(np.array_equal, *epochs))
