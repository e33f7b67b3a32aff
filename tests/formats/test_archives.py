"""Parquet, WebDataset, NeMo's tarred sets and Lhotse's Shar, on a disk and at a URL."""

import gzip
import json
import pickle
import sys
import tarfile

import numpy as np
import pytest

from tests.support.archives import FORMS, samples, serving, write_parquet, write_tar
from tests.support.files import contents, write, write_manifest
from tests.support.tone_corpus import RATE
from tfasr import InputError
from tfasr.formats import read_audio
from tfasr.formats.corpora import corpus_names, read_corpus
from tfasr.formats.corpora.archives import _bytes

TRAIN, DEV, TEST = samples("train", 9), samples("validation", 2), samples("test", 2)
ONE, TWO = TRAIN[:2]


def written(form, root):
    FORMS[form](root, "train", [TRAIN[:3], TRAIN[3:6], TRAIN[6:]])
    FORMS[form](root, "validation", [DEV])
    FORMS[form](root, "test", [TEST])
    return root


def audio(source):
    return read_audio(source, sample_rate=RATE)


def train(location, **options):
    return read_corpus(location, **options).splits["train"]


def check_same(utterances, wanted):
    assert [(u.id, u.speaker, u.text) for u in utterances] == [sample[:3] for sample in wanted]
    for utterance, sample in zip(utterances, wanted, strict=True):
        np.testing.assert_array_equal(audio(utterance.audio), audio(sample.flac))


@pytest.mark.parametrize("access", ["disk", "ranges", "stream"])
@pytest.mark.parametrize("form", FORMS)
def test_an_archive_gives_the_utterances_that_went_into_it(form, access, tmp_path, monkeypatch):
    monkeypatch.setattr(_bytes, "_BLOCK_BYTES", 5000)
    monkeypatch.setattr(_bytes, "KEPT_BYTES", 10000)
    before = contents(written(form, tmp_path))
    with serving(tmp_path, has_ranges=access == "ranges") as server:
        splits = read_corpus(tmp_path if access == "disk" else server.url).splits
        for name, wanted in {"train": TRAIN, "dev": DEV, "test": TEST}.items():
            check_same(splits[name], wanted)
        check_same(pickle.loads(pickle.dumps(splits["train"]))[::-1], TRAIN[::-1])
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("form", "name", "wanted"),
    [
        ("webdataset", "tones-train-{000001..000002}.tar", TRAIN[3:]),
        ("webdataset", "tones-train-000000.tar", TRAIN[:3]),
        ("parquet", "data/train-*.parquet", TRAIN),
        ("nemo", "train/tarred_audio_manifest.json", TRAIN),
        ("nemo", "train/audio__OP_0..1_CL_.tar", TRAIN[:6]),
        ("nemo", "train/sharded_manifests/manifest_{0,2}.json", TRAIN[:3] + TRAIN[6:]),
        ("shar", "train/cuts.{000000..000002}.jsonl.gz", TRAIN),
        ("shar", "train/recording.000001.tar", TRAIN[3:6]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_and_patterns_name_archives(form, name, wanted, tmp_path):
    with serving(written(form, tmp_path), has_ranges=False) as server:
        for root in (tmp_path, server.url):
            check_same(train(f"{root}/{name}"), wanted)


def test_a_server_without_ranges_sends_a_tar_once_for_members_in_nearly_their_order(tmp_path):
    FORMS["nemo"](tmp_path, "train", [TRAIN])
    with serving(tmp_path, has_ranges=False) as server:
        utterances = train(server.url)
        assert "audio_0.tar" not in server.requests
        for number in (1, 0, 2, 5, 3, 4, 8, 6, 7):
            audio(utterances[number].audio)
    assert server.requests.count("audio_0.tar") == 2  # The first asks whether there are ranges.


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_archive_is_named_and_gives_no_wrong_utterance(form, tmp_path):
    archives = sorted(written(form, tmp_path).rglob("*"))
    victim = [p for p in archives if "train" in p.name + p.parent.name and p.is_file()]
    victim = [p for p in victim if "json" not in p.name][1]
    whole = victim.read_bytes()
    cuts = np.random.default_rng(0).integers(len(whole.rstrip(b"\0")) - 1024, size=8)
    by_id = {sample.id: sample for sample in TRAIN}
    for content in [b"", b"<html>" * 200, *(whole[:cut] for cut in (*cuts, *cuts // 512 * 512))]:
        victim.write_bytes(content)
        kept, reasons = [], []
        for utterance in train(tmp_path):
            try:
                audio(utterance.audio)
                kept.append(utterance)
            except InputError as error:
                reasons.append(str(error))
        check_same(kept, [by_id[utterance.id] for utterance in kept])
        assert {u.id for u in kept} >= {sample.id for sample in TRAIN[:3] + TRAIN[6:]}
        assert reasons and all(f"{victim} is damaged" in reason for reason in reasons)


@pytest.mark.parametrize("suffix", [".tar.bz2", ".tar.xz"])
def test_a_tar_may_have_any_usual_compression(suffix, tmp_path):
    FORMS["webdataset"](tmp_path, "train", [TRAIN], suffix)
    check_same(train(tmp_path), TRAIN)


def test_the_samples_after_a_damaged_header_or_in_a_joined_tar_are_kept(tmp_path, caplog):
    FORMS["webdataset"](tmp_path, "a", [TRAIN[:3], TRAIN[3:]])
    joined = bytearray(b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir())))
    (tmp_path / "all.tar").write_bytes(joined)
    check_same(train(tmp_path / "all.tar"), TRAIN)
    assert not caplog.text
    joined[joined.index(b"train-u1.flac")] ^= 1
    (tmp_path / "all.tar").write_bytes(joined)
    check_same(train(tmp_path / "all.tar")[:-1], TRAIN[:1] + TRAIN[2:])
    assert "all.tar is damaged (there is no tar header at byte" in caplog.text


def test_names_stay_names_and_pickles_stay_unread(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (outside := tmp_path / "outside.flac").write_bytes(TWO.flac)
    members = {
        "../../a|.flac": ONE.flac,
        "../../a|.txt": "ab",
        "../../a|.pyd": pickle.dumps(Trap()),
    }
    path = write_tar(tmp_path / "corpus/x.tar", members | {"link.txt": "cd"})
    with tarfile.open(path, "a") as tar:
        link = tarfile.TarInfo("link.flac")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        tar.addfile(link)
    before = contents(tmp_path)
    check_same(train(path), [ONE._replace(id="a|", speaker="a|", text="ab")])
    assert contents(tmp_path) == before
    row = {"audio_filepath": str(outside), "text": "ab", "shard_id": 0}
    path.rename(path.with_name("audio_0.tar"))
    write_manifest(path.with_name("train.json"), [row])
    rows = [{"audio": {"bytes": None, "path": str(outside)}, "text": "ab"}]
    for corpus in (path.parent, write_parquet(tmp_path / "paths.parquet", rows)):
        with pytest.raises(InputError, match="no audio"):
            audio(train(corpus)[0].audio)


@pytest.mark.parametrize(
    ("members", "wanted"),
    [
        ({"./s/a.FLAC": 0, "./s/a.txt": "\ufeffgo\r\non\r\n", "./s/._a.FLAC": "x"}, {"a": "go on"}),
        (
            {"a.txt": "go".encode("utf-16"), "b.lab": "on", "a.wav": 0, "b.wav": 0},
            {"a": "go", "b": "on"},
        ),
        ({"a.audio.flac": 0, "a.meta.json": '{\n "Sentence": "go"\n}'}, {"a": "go"}),
        (
            {"a.1.wav": 0, "a.1.txt": "go", "a.2.wav": 0, "a.2.txt": "on"},
            {"a.1": "go", "a.2": "on"},
        ),
        ({"a.wav": 0, "a.speaker.txt": "anna", "a.text": "go"}, {"a": "go"}),
        (
            {"s/a.wav": 0, "s/a.txt": "go", "t/a.wav": 0, "t/a.txt": "on"},
            {"s-a": "go", "t-a": "on"},
        ),
        (
            {"a.wav": 0, "a.json": '{"id": "u", "text": "go", "wav": "x.mp3"}', "b.wav": 0},
            {"u": "go"},
        ),
    ],
)
def test_webdataset_samples_are_read_as_people_name_them(members, wanted, tmp_path):
    path = write_tar(tmp_path / "x.tar", {k: v or ONE.flac for k, v in members.items()})
    assert {utterance.id: utterance.text for utterance in train(path)} == wanted


@pytest.mark.parametrize(
    ("start", "end", "is_segment"), [(0.25, 0.5, True), (60, 60.9, False), (0.2, 1.1, False)]
)
def test_times_cut_a_recording_but_not_a_clip_that_was_cut_by_them(
    start, end, is_segment, tmp_path
):
    row = {"audio": {"bytes": ONE.flac}, "text": "ab", "begin_time": start, "end_time": end}
    (utterance,) = train(write_parquet(tmp_path / "x.parquet", [row]))
    wanted = audio(ONE.flac)[int(start * RATE) : int(end * RATE)] if is_segment else audio(ONE.flac)
    np.testing.assert_array_equal(audio(utterance.audio), wanted)


def test_parquet_may_hold_samples_or_bare_bytes_and_name_its_sets_in_a_column(tmp_path):
    waveform = audio(ONE.flac)
    for cell in (ONE.flac, {"array": waveform.tolist(), "sampling_rate": RATE, "path": None}):
        rows = [{"wav": cell, "Text": "ab", "split": split} for split in ("train", "test", "train")]
        splits = read_corpus(write_parquet(tmp_path / "x.parquet", rows)).splits
        assert {name: len(own) for name, own in splits.items()} == {"train": 2, "test": 1}
        np.testing.assert_array_equal(audio(splits["train"][1].audio), waveform)


def test_nemo_rows_may_share_a_member_and_lack_their_tar_s_number(tmp_path):
    write_tar(tmp_path / "audio_0.tar", {"b.flac": TWO.flac})
    write_tar(tmp_path / "audio_1.tar", {"a.flac": ONE.flac})
    rows = [
        {"audio_filepath": "a.wav", "offset": 0, "duration": 0.25, "text": "ab"},
        {"audio_filepath": "a-sub1.wav", "offset": 0.25, "duration": 0.5, "text": "cd"},
        {"audio_filepath": "b.flac", "text": "bad", "_skipme": "noisy"},
    ]
    write_manifest(tmp_path / "tarred_audio_manifest.json", rows)
    parts = [audio(utterance.audio) for utterance in train(tmp_path)]
    np.testing.assert_array_equal(np.concatenate(parts), audio(ONE.flac)[: 3 * RATE // 4])


@pytest.mark.parametrize(
    ("duration", "cause"), [("n/a", "must be a number of seconds"), (None, "is missing")]
)
def test_a_cuts_duration_may_be_text_and_one_that_is_no_number_is_named(duration, cause, tmp_path):
    FORMS["shar"](tmp_path, "train", [[ONE]])
    path = tmp_path / "train/cuts.000000.jsonl.gz"
    cut = json.loads(gzip.decompress(path.read_bytes()))
    cut["supervisions"][0]["duration"] = str(ONE.seconds)
    path.write_bytes(gzip.compress(json.dumps(cut).encode()))
    check_same(train(tmp_path), [ONE])
    cut["supervisions"][0]["duration"] = duration
    path.write_bytes(gzip.compress(json.dumps(cut).encode()))
    with pytest.raises(InputError, match=f'jsonl.gz:1: .*"duration" {cause}'):
        train(tmp_path)


def test_an_archive_beside_its_unpacked_corpus_is_left_alone_unless_it_is_named(tmp_path):
    write(tmp_path, {"train.jsonl": json.dumps({"key": "a.wav", "text": "go"})})
    FORMS["webdataset"](tmp_path, "train", [TRAIN])
    splits = read_corpus(tmp_path, sets={"dev": ["tones-train-000000.tar"]}).splits
    assert [utterance.id for utterance in splits["train"]] == ["a"]
    check_same(splits["dev"], TRAIN)


def test_what_cannot_be_read_gets_a_message_that_names_the_remedy(tmp_path, monkeypatch):
    rows = [{"audio": {"bytes": ONE.flac}, "label": "ab"}]
    for language in ("de", "en"):
        path = write_parquet(tmp_path / f"hub/{language}/train/0000.parquet", rows)
    packed = write_tar(
        tmp_path / "packed.tar.gz", {"s/a.flac": ONE.flac, "s/all.trans.txt": "a go"}
    )
    for location, message in (
        (tmp_path / "hub", "several corpora, in de, en"),
        (path, "no column named text.* only audio, label"),
        (packed, "unpack it.*--teacher"),
        (tmp_path / "x-{0..999999}.tar", "over 100,000 files"),
        (tmp_path / "x-*.tar", "No archive was found"),
    ):
        with pytest.raises(InputError, match=message):
            read_corpus(location)
    assert [train(own, needs_text=False)[0].text for own in (path, packed)] == ["", ""]
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match="pip install pyarrow"):
        read_corpus(path)


def test_the_name_of_a_corpus_holds_no_secret_of_its_url():
    urls = [f"https://me:secret@{host}/a.tar?signature=secret" for host in "xy"]
    assert corpus_names(urls) == ["x-a.tar", "y-a.tar"]
