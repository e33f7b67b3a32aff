"""The record lists of tfasr_train_dnn go to tfasr_priors and tfasr_forward as they are."""

import kaldiio
import numpy as np
import pytest
import tensorflow as tf

from tests.support.commands import run
from tfasr import InputError
from tfasr.data import label_counts
from tfasr.data.record_lists import read_inputs
from tfasr.formats import read_table, write_table

LABEL_FORMS = {
    "integers": lambda labels: labels,
    "whole floats": lambda labels: labels[:, None].astype("f"),
    "one-hot": lambda labels: np.eye(3, dtype="f")[labels],
}


def write_records(path, *utterances, compression=""):
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for streams in utterances:
            example = tf.train.SequenceExample()
            for name, values in streams.items():
                frames = example.feature_lists.feature_list[name].feature
                for frame in values:
                    if values.ndim == 1:
                        frames.add().int64_list.value.append(frame)
                    else:
                        frames.add().float_list.value.extend(frame)
            writer.write(example.SerializeToString())


def write_list(folder, form):
    """Returns each utterance's inputs. labels1 is for regression, and labels2 has classes."""
    random = np.random.default_rng(0)
    inputs = {f"u{n}": random.normal(size=(n, 3)).astype("f") for n in (1, 40, 17)}
    for key, frames in inputs.items():
        streams = {"inputs": frames, "labels1": 2 * frames, "labels2": form(frames.argmax(axis=1))}
        write_records(folder / f"records/{key}.tfrecords", streams)
    lines = "".join(f"records/{key}.tfrecords\r\n" for key in inputs)
    (folder / "train.lst").write_text(f"\ufeff{lines}\r\n", newline="")
    return inputs


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_labels_are_counted_in_each_form(form, tmp_path):
    inputs = write_list(tmp_path, LABEL_FORMS[form])
    wanted = np.bincount(np.concatenate(list(inputs.values())).argmax(axis=1), minlength=4)
    counts = label_counts(tmp_path / "train.lst", num_labels=4)
    assert counts.dtype == np.int64 and counts.tolist() == wanted.tolist()
    with pytest.raises(InputError, match="neither class labels nor distributions"):
        label_counts(tmp_path / "train.lst", stream="labels1")
    with pytest.raises(InputError, match="labels2 has the label 2"):
        label_counts(tmp_path / "train.lst", num_labels=2)


def test_one_list_trains_gives_priors_and_is_forwarded_like_its_kaldi_tables(tmp_path):
    inputs = write_list(tmp_path, LABEL_FORMS["one-hot"])
    write_table(f"ark:{tmp_path}/feats.ark", inputs.items())
    alignments = {key: frames.argmax(axis=1).astype("i") for key, frames in inputs.items()}
    kaldiio.save_ark(f"{tmp_path}/ali.ark", alignments)

    def command(line):
        return run(*line.split(), cwd=tmp_path)

    lists = "--train_list=train.lst --dev_list=train.lst"
    command(f"train_dnn {lists} --num_layers=1 --num_units=8 --output_layer=linear,softmax")
    command("priors --data=train.lst --output=counts")
    wanted = command("priors --alignments=ark:ali.ark --num_labels=3 --output=-").stdout
    assert (tmp_path / "counts").read_text() == wanted
    for features, output in (("train.lst", "a"), ("ark:feats.ark", "b")):
        flags = f"--model=exp --head=labels2 --features={features}"
        command(f"forward {flags} --priors=counts --output=ark:{output}.ark")
        command(f"priors {flags} --output={output}.counts")
    assert [key for key, _ in read_table(f"ark:{tmp_path}/a.ark")] == list(inputs)
    for suffix in ("ark", "counts"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    flags = "--model=exp", "--features=train.lst", "--output=ark:records/u1.tfrecords"
    assert "input" in run("forward", *flags, status=1, cwd=tmp_path).stderr


def test_every_record_gets_an_id_of_its_own_and_needs_no_labels(tmp_path):
    frames = {"inputs": np.ones((2, 3), "f")}
    write_records(tmp_path / "snr0/my utt.tfrecords", frames, {"inputs": np.ones((0, 3))})
    write_records(tmp_path / "snr5/my utt.tfrecords.gz", frames, compression="GZIP")
    (tmp_path / "list").write_text("snr0/my utt.tfrecords\nsnr5/my utt.tfrecords.gz\n")
    found = [(key.partition("@")[:2], len(x)) for key, x in read_inputs(tmp_path / "list")]
    assert found == [(("snr0/my_utt", ""), 2), (("snr0/my_utt", "@"), 0), (("snr5/my_utt", ""), 2)]


def test_a_kaldi_table_without_its_prefix_says_so(tables):
    for name in ("inputs.scp", "inputs.ark"):
        with pytest.raises(InputError, match="ark:FILE or scp:FILE"):
            read_inputs(tables[0] / name)
