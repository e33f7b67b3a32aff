"""The teacher is a stored bundle that knows the words of the tone corpus."""

import dataclasses
import itertools
import json
import re
import shutil

import numpy as np
import pytest
import soundfile

from tests.support import archives
from tests.support.files import write_manifest
from tests.support.paths import STORED
from tests.support.tone_corpus import LEXICON, RATE, TINY, speak
from tfasr import InputError
from tfasr.config import JobConfig, PrepareConfig
from tfasr.data import prepare_corpus
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.inference import Recognizer
from tfasr.recipes import run_recipe
from tfasr.teacher._results import read_result

TEACHER = str(STORED / "4/bundle")


def sentences(count, seed):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(list(LEXICON), 4)) for _ in range(count)]


def spoken(texts, seed=0):
    pause = np.random.default_rng(seed).normal(0, 0.003, 2 * RATE)
    return np.concatenate([part for text in texts for part in (speak(text, seed), pause)])


def record(path, count=3, seed=0):
    """Writes a recording of some sentences with long pauses between, and returns them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, spoken(texts := sentences(count, seed), seed), RATE)
    return texts


def prepare(corpus, output, job=None, **settings):
    config = PrepareConfig(**{"teacher": TEACHER, "dev_fraction": 0, **settings})
    prepare_corpus(corpus, output, config=config, job=job)
    return Dataset(output) if (output / "dataset.json").exists() else None


def texts_of(split):
    return [row.text for row in split.rows]


def summary_of(dataset):
    return (dataset.directory / "summary.txt").read_text()


@pytest.fixture
def runs(monkeypatch):
    """The names of the files that the teacher has recognised."""
    names, recognize = [], Recognizer.recognize

    def noting(self, audio, **options):
        names.append(audio.location.rpartition("/")[2])
        return recognize(self, audio, **options)

    monkeypatch.setattr(Recognizer, "recognize", noting)
    return names


def test_recordings_become_marked_utterances_and_the_summary_says_what_stayed_out(tmp_path):
    said = record(tmp_path / "raw/ann/a.wav") + record(tmp_path / "raw/bob/b.flac", seed=1)
    soundfile.write(tmp_path / "raw/silent.wav", np.zeros(3 * RATE), RATE)
    (tmp_path / "raw/broken.wav").write_bytes(b"RIFF")
    dataset = prepare(tmp_path / "raw", tmp_path / "data")
    rows, teacher = dataset.train.rows, Recognizer(TEACHER)
    assert texts_of(dataset.train) == said
    assert [teacher.transcribe(read_waveform(row)) for row in rows] == said
    assert [row.speaker for row in rows] == ["ann"] * 3 + ["bob"] * 3
    assert all(row.labelled_by_model for row in rows)
    summary = summary_of(dataset)
    kept = sum(row.length for row in rows) / RATE
    assert f"It kept {kept:.1f} s" in summary and "pauses and other sound" in summary
    assert "Nothing is kept of broken, silent." in summary and "train broken skipped" in summary


def test_each_recording_is_recognised_once_wherever_it_moves(tmp_path, runs):
    first, second = record(tmp_path / "raw/a.wav"), record(tmp_path / "raw/b.wav", seed=1)
    prepare(tmp_path / "raw", tmp_path / "data")
    assert sorted(runs) == ["a.wav", "b.wav"]
    moved = (tmp_path / "raw").rename(tmp_path / "moved")
    (moved / "a.wav").rename(moved / "c.wav")
    new = record(moved / "a.wav", seed=2)
    assert texts_of(prepare(moved, tmp_path / "data").train) == new + second + first
    assert runs[2:] == ["a.wav"]
    for path in (tmp_path / "data/teacher_results").glob("*/*.json"):
        path.write_text(path.read_text()[:50])
    assert texts_of(prepare(moved, tmp_path / "data").train) == new + second + first


def test_long_recordings_take_turns_and_show_their_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("tfasr._progress._SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr("tfasr._progress._SECONDS_BEFORE_MEASURING", 0)
    monkeypatch.setattr("tfasr.teacher._running.available_cores", lambda: 1)
    for seed in range(3):
        record(tmp_path / f"raw/{seed}.wav", 5, seed)
    with caplog.at_level("INFO"):
        prepare(tmp_path / "raw", tmp_path / "data")
    places = re.findall(r"At (\d) (0:00:\d\d) of 0:00:\d\d", caplog.text)
    assert len(list(itertools.groupby(key for key, _ in places))) == 3
    assert max(time for _, time in places) > "0:00:10" and "min left" in caplog.text


def test_jobs_share_the_recordings_and_the_last_one_completes_the_data(tmp_path, runs):
    for seed in range(4):
        record(tmp_path / f"raw/{seed}.wav", seed=seed)
    settings = {"utterances_per_shard": 3}
    assert not prepare(tmp_path / "raw", tmp_path / "a", JobConfig(job=2, num_jobs=2), **settings)
    assert sorted(runs) == ["1.wav", "3.wav"]
    shared = prepare(tmp_path / "raw", tmp_path / "a", JobConfig(job=1, num_jobs=2), **settings)
    assert len(runs) == 4
    assert shared.train.digest == prepare(tmp_path / "raw", tmp_path / "b", **settings).train.digest


@pytest.mark.parametrize("name", ["talk.txt", "talk.srt", "talk.en-GB.vtt", "talk.wav.SRT"])
def test_a_rough_text_is_aligned_and_only_what_matches_is_kept(tmp_path, runs, name):
    said = ["ab cd bad ab cd bad", "cd cd cd cd cd cd", "bad ab cd bad ab ab"]
    (tmp_path / "raw").mkdir()
    soundfile.write(tmp_path / "raw/talk.wav", spoken(said), RATE)
    lines = [said[0], said[2]]
    if name != "talk.txt":
        lines = [f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{s}\n" for n, s in enumerate(lines, 1)]
    (tmp_path / "raw" / name).write_text("\n".join(lines))
    dataset = prepare(tmp_path / "raw", tmp_path / "data", max_seconds=6)
    assert texts_of(dataset.train) == [said[0], said[2]] and not runs
    assert dataset.description.model_labelled == {"train": 2}
    assert "speech that differs from its text" in summary_of(dataset)


def test_channels_with_different_speech_give_utterances_of_their_own(tmp_path):
    left, right = spoken(["ab cd bad ab"]), spoken(["cd bad cd ab"], 1)
    quiet = np.random.default_rng(0).normal(0, 0.003, len(left))
    samples = np.stack([np.concatenate([left, quiet]), np.concatenate([quiet, right])], axis=1)
    soundfile.write(tmp_path / "call.wav", samples, RATE)
    rows = prepare(tmp_path / "call.wav", tmp_path / "data").train.rows
    found = [(row.speaker, Recognizer(TEACHER).transcribe(read_waveform(row))) for row in rows]
    assert found == [("call-0", "ab cd bad ab"), ("call-1", "cd bad cd ab")]


def test_a_manifests_segments_keep_their_offset_and_true_transcripts_stay(tmp_path):
    said = record(tmp_path / "a.wav")
    start = len(spoken(said[:1])) / RATE
    rows = [{"duration": start - 1, "text": "cd"}, {"duration": 3, "offset": start - 0.5}]
    write_manifest(tmp_path / "train.jsonl", [{"audio_filepath": "a.wav", **row} for row in rows])
    true, labelled = prepare(tmp_path, tmp_path / "data").train.rows
    assert (true.text, true.labelled_by_model) == ("cd", False)
    assert labelled.text == Recognizer(TEACHER).transcribe(read_waveform(labelled)) == said[1]


def test_model_labels_never_join_true_transcripts_in_dev_or_test(tmp_path):
    for seed, name in enumerate(["train/a", "dev/b", "dev/c", "test/d"]):
        said = record(tmp_path / f"raw/{name}.wav", 1, seed)
        if name == "dev/b":
            (tmp_path / "raw/dev/b.txt").write_text(said[0])
    dataset = prepare(tmp_path / "raw", tmp_path / "data")
    assert [row.id for row in dataset.dev.rows] == ["b"]
    assert dataset.description.model_labelled == {"train": 1, "test": 1}
    assert "Left out of dev, where the others have true transcripts: c." in summary_of(dataset)


def test_a_dev_set_is_drawn_from_true_transcripts_if_there_are_any(tmp_path):
    for seed in range(10):
        record(tmp_path / f"raw/{seed}.wav", 1, seed)
        [said] = record(tmp_path / f"true/{seed}.wav", 1, 10 + seed)
        (tmp_path / f"true/{seed}.txt").write_text(said)
    dataset = prepare([tmp_path / "true", tmp_path / "raw"], tmp_path / "data", dev_fraction=0.2)
    assert dataset.description.dev_sets == {"true/dev": 2}
    assert [row.labelled_by_model for row in dataset.train.rows] == [False] * 8 + [True] * 10


def test_a_copy_of_a_test_recording_is_refused(tmp_path):
    [said] = record(tmp_path / "raw/test/a.wav", 1)
    (tmp_path / "raw/test/a.txt").write_text(said)
    record(tmp_path / "raw/train/b.wav", seed=1)
    shutil.copy(tmp_path / "raw/test/a.wav", tmp_path / "raw/train/c.wav")
    with pytest.raises(InputError, match=r"c\.wav is a copy of a in the test set"):
        prepare(tmp_path / "raw", tmp_path / "data")


@pytest.mark.parametrize("folder", ["test", "dev", "train"])
def test_a_clip_that_was_cut_from_a_recording_takes_its_speech_out_of_training(tmp_path, folder):
    """From the folder `train`, the clip is drawn for dev. Another reading of its words stays."""
    said = ["ab cd bad ab cd bad", "bad bad cd ab ab cd bad", "cd cd cd ab bad cd"]
    samples, clip = spoken(said), tmp_path / f"raw/{folder}/clip.mp3"
    for path in (tmp_path / "raw/train", clip.parent):
        path.mkdir(parents=True, exist_ok=True)
    soundfile.write(tmp_path / "raw/train/a.wav", samples, RATE)
    soundfile.write(tmp_path / "raw/train/b.wav", spoken(said[1:2], seed=1), RATE)
    start = len(spoken(said[:1])) - RATE // 3
    soundfile.write(clip, 0.5 * samples[start : start + len(spoken(said[1:2])) - RATE], RATE)
    clip.with_suffix(".txt").write_text(said[1])
    if folder == "train":
        shutil.copy(clip.with_suffix(".txt"), clip.with_name("second.txt"))
        start = RATE // 10
        soundfile.write(clip.with_name("second.wav"), spoken(said[1:2], seed=1)[start:], RATE)
    dataset = prepare(tmp_path / "raw", tmp_path / "data", dev_fraction=0.5 * (folder == "train"))
    [held_out] = dataset.split("test" if folder == "test" else "dev").rows
    labelled = {row.id for row in dataset.train.rows if row.labelled_by_model}
    source = {"clip": "a-00002", "second": "b"}[held_out.id]
    assert labelled == {"a-00001", "a-00002", "a-00003", "b"} - {source}
    assert f"also in the dev or test set, as {held_out.id}." in summary_of(dataset)


def test_recordings_without_speech_are_an_error_that_says_why(tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(3 * RATE), RATE)
    with pytest.raises(InputError, match=r"No training utterance.*100\.0%\): pauses and other"):
        prepare(tmp_path / "silent.wav", tmp_path / "data")


def test_utterances_are_not_dropped_because_their_folder_is_gone(tmp_path):
    names = ["here/a.wav", "here/b.wav", "disk/c.wav"]
    for seed, name in enumerate(names):
        record(tmp_path / name, seed=seed)
    manifest = tmp_path / "train.jsonl"
    write_manifest(manifest, [{"audio_filepath": name} for name in names])
    prepare(manifest, tmp_path / "data")
    shutil.rmtree(tmp_path / "disk")
    with pytest.raises(InputError, match="Mount it again"):
        prepare(manifest, tmp_path / "data")
    assert len(Dataset(tmp_path / "data").train.rows) == 9
    (tmp_path / names[0]).unlink()
    with pytest.raises(InputError, match="Most of the recordings cannot be read"):
        prepare(manifest, tmp_path / "data")


def test_an_archive_without_texts_is_labelled(tmp_path):
    clips = archives.samples("train", 3)
    members = {f"{clip.id}.flac": clip.flac for clip in clips}
    archives.write_tar(tmp_path / "raw/train-000.tar", members)
    dataset = prepare(tmp_path / "raw", tmp_path / "data")
    assert texts_of(dataset.train) == [clip.text for clip in clips]


def test_stored_results_still_open():
    results = [read_result(str(path)) for path in sorted(STORED.glob("*/teacher_results/*.json"))]
    assert [word.word for word in results[1].words] == ["bad", "ab", "cd"]
    assert [text for text, _, _ in results[0].matches] == ["bad ab cd"]


def test_a_recipe_refuses_a_teacher_for_enhancement(tmp_path):
    with pytest.raises(InputError, match="--teacher does not go with"):
        run_recipe(tmp_path, config={"teacher": TEACHER}, task="enhance")


@pytest.mark.slow
def test_a_recipe_goes_from_recordings_to_a_streaming_model_and_reports_agreement(tmp_path, runs):
    for seed in range(8):
        record(tmp_path / f"raw/{seed}.wav", seed=seed)
    config = {**dataclasses.asdict(TINY), "teacher": TEACHER, "epochs": 1, "causal": True}
    for _ in range(2):
        run_recipe(tmp_path / "work", corpus=tmp_path / "raw", config=config)
    assert len(runs) == 8 and Recognizer(tmp_path / "work/model").is_causal
    results = json.loads((tmp_path / "work/results.json").read_text())
    assert (results["model_labelled"], results["dev_voices"]) == (["dev"], "unknown")
    assert "only agreement with the teacher" in (tmp_path / "work/report.html").read_text()


def test_parakeet_keeps_one_language_and_leaves_out_noise(real_parakeet, shared, tmp_path):
    sources = {"english": "corpora/common_voice_en/clips", "noise": "noise/test"}
    sources |= {
        "german": "corpora/common_voice_de/clips",
        "unknown": "corpora/common_voice_ja/clips",
    }
    for name, folder in sources.items():
        (tmp_path / "raw" / name).mkdir(parents=True)
        for path in sorted((shared / folder).iterdir())[: 8 if name == "english" else 2]:
            shutil.copy(path, tmp_path / "raw" / name)
    dataset = prepare(tmp_path / "raw", tmp_path / "data", teacher=real_parakeet)
    assert {row.speaker for row in dataset.train.rows} == {"english"}
    assert len(dataset.train.rows) >= 6 and "in another language" in summary_of(dataset)
