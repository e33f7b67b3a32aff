import gzip
import unicodedata

import pytest

from tests.support import write_manifest
from tfasr import InputError
from tfasr.formats import read_lexicon
from tfasr.formats._corpora import check_sets_apart, read_corpus


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


LAYOUTS = {
    "manifest": {
        "train.jsonl": '{"audio_filepath": "s1/u1.wav", "text": "GO ON", "speaker": "s1"}',
        "s1/u1.wav": "",
    },
    "kaldi": {
        "train/wav.scp": "u1 s1/u1.wav",
        "train/text": "u1\tGO ON",
        "train/utt2spk": "u1   s1",
        "s1/u1.wav": "",
    },
    "sphinx": {
        "etc/x_train.fileids": "s1/u1",
        "etc/x_train.transcription": "<s> GO(2) ++UM++ ON </s> (u1)",
        "etc/x.filler": "++UM++ +UM+",
        "wav/s1/u1.sph": "",
    },
    "librispeech": {
        "LibriSpeech/train-clean-5/s1/7/s1-7.trans.txt": "u1 GO ON",
        "LibriSpeech/train-clean-5/s1/7/u1.flac": "",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_utterance(tmp_path, layout):
    files = {name: f"\ufeff{text} \r\n\r\n" for name, text in LAYOUTS[layout].items()}
    (utterance,) = read_corpus(write(tmp_path / "my corpus", files)).splits["train"]
    assert (utterance.id, utterance.speaker, utterance.text) == ("u1", "s1", "GO ON")
    assert utterance.audio.location == str(tmp_path / "my corpus" / list(files)[-1])


def test_an4_is_read_with_its_lexicon_and_language_model(shared):
    corpus = read_corpus(shared / "an4")
    assert {name: len(own) for name, own in corpus.splits.items()} == {"train": 948, "test": 130}
    assert (corpus.lexicon.name, corpus.language_model.name) == ("an4.dic", "an4.lm")


def test_manifest_files_with_equal_stems_get_different_ids(tmp_path):
    entries = [{"key": f"{folder}/1.wav", "text": "", "arpabet": "AH0 B"} for folder in "ab"]
    write_manifest(tmp_path / "train.jsonl", entries)
    utterances = read_corpus(tmp_path).splits["train"]
    assert [(u.id, u.phones) for u in utterances] == [("a-1", ("AH", "B")), ("b-1", ("AH", "B"))]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"readme": ""}, "no corpus that tfasr knows"),
        ({"train.jsonl": "\n"}, "lists no utterances"),
        ({"train.jsonl": '\n{"key": '}, "train.jsonl:2: not JSON"),
        ({"train.jsonl": '{"key": "a.wav"}'}, 'train.jsonl:1: the field "text" is missing'),
        ({"train.jsonl": '{"key": "a", "text": "", "offset": "x"}'}, "a number of seconds"),
        ({"train.jsonl": '{"key": "a", "text": "x\\u0000"}'}, "holds the control code"),
        ({"wav.scp": "a a.wav", "text": "a x\nb y"}, "wav.scp has no line for b"),
        ({"wav.scp": "a a.wav", "text": "a x\na y"}, "text:2: a appears twice"),
        ({"wav.scp": "r a.wav", "text": "a x", "segments": "a r 2 1"}, "a later end"),
        ({"etc/train.fileids": "a", "etc/train.transcription": "X (b)"}, ":1 is for b"),
    ],
)
def test_faults_are_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write(tmp_path, files))


@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r").encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: unicodedata.normalize("NFD", text).encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_lexicons_are_read_with_variants_stress_comments_and_any_encoding(tmp_path, encode):
    text = ";;; note\nREAD  R IY1 D\nread(2)\tR EH1 D # past\nREAD(3) R IY0 D\nCAFÉ 0.5 k a1\n"
    (tmp_path / "lexicon").write_bytes(encode(text))
    assert read_lexicon(tmp_path / "lexicon") == {
        "read": (("R", "IY", "D"), ("R", "EH", "D")),
        "café": (("k", "a1"),),
    }


def test_a_word_without_phones_is_refused(tmp_path):
    with pytest.raises(InputError, match="lexicon:2: B has no phones"):
        read_lexicon(write(tmp_path, {"lexicon": "A AH\nB\n"}) / "lexicon")


def kaldi_sets(root, **sets):
    files = {"wav.scp": "{0} {0}.wav\n", "text": "{0} go\n"}
    for name, ids in sets.items():
        write(root, {f"{name}/{f}": "".join(map(line.format, ids)) for f, line in files.items()})
    return root


def test_the_folders_of_each_set_are_logged_and_shared_ids_are_refused(tmp_path, caplog):
    caplog.set_level("INFO", "tfasr")
    kaldi_sets(tmp_path, train="abc", train_dev="a", train_nodev="bc", eval2000="x")
    with pytest.raises(
        InputError, match=r"\(train\) .* \(train_dev\) share the ids a.*--train_sets"
    ):
        check_sets_apart(read_corpus(tmp_path))
    assert "train: train; dev: train_dev; test: eval2000; not used: train_nodev." in caplog.text
    for sets, sizes in (({"train": ["train_nodev"]}, [2, 1, 1]), ({"dev": ["none"]}, [3, 1])):
        check_sets_apart(corpus := read_corpus(tmp_path, sets=sets))
        assert list(map(len, corpus.splits.values())) == sizes


def test_overlapping_training_folders_get_a_remedy_and_test_sets_stay_apart(tmp_path):
    kaldi_sets(tmp_path, train_clean_5="ab", train_500short="a", test_dev93="x", test_eval92="yz")
    with pytest.raises(InputError, match=r"repeats the ids a. Choose the sets with --train_sets"):
        read_corpus(tmp_path)
    corpus = read_corpus(tmp_path, sets={"train": ["train_clean_5"]})
    assert corpus.parts["test"] == {"test_dev93": 1, "test_eval92": 2}
    with pytest.raises(InputError, match=r"--dev_sets names dev, but .* It has .*test_dev93"):
        read_corpus(tmp_path, sets={"dev": ["dev"]})


def test_files_of_one_name_in_two_sets_are_different_utterances(tmp_path):
    for name in ("train", "test"):
        write_manifest(tmp_path / f"{name}.jsonl", [{"key": f"{name}/1.wav", "text": "go"}])
    check_sets_apart(read_corpus(tmp_path))
    write_manifest(tmp_path / "dev.jsonl", [{"key": "train/1.wav", "text": "go"}])
    with pytest.raises(InputError, match="share the ids 1"):
        check_sets_apart(read_corpus(tmp_path))
