import os
import pickle
import re
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import run, run_process, shell
from tfasr import InputError
from tfasr.formats import count_labels, read_table, write_counts, write_table
from tfasr.formats.kaldi._objects import read_object
from tfasr.formats.kaldi.priors import read_log_prior

REFUSED = {
    "ali/post": "posteriors",
    "matrix/int_scalar.ark": "single integer",
    "wav/wav_pipe": "allow_pipes",
    "wav/wav_stream": "allow_pipes",
    "wav/wav": "audio",
    "wav/segments_wav": "audio",
}
DUMPS = {
    "ali/pdf_text.scp": "ali/pdf.txt",
    "matrix/files.scp": "matrix/float.txt",
    "matrix/float_text.scp": "matrix/float.txt",
}
KEYLESS = ("cmvn/global", "prior/counts", "prior/nnet_counts", "matrix/fash", "matrix/mcen")


def plain_dump(path):
    """Kaldi's text output, read without any of our code."""
    text = Path(path).read_text()
    if "[" not in text:
        return {line.split()[0]: [list(map(float, line.split()[1:]))] for line in text.splitlines()}
    found = re.findall(r"(\S*) +\[(.*?)\]", text, re.S)
    return {k: [list(map(float, r.split())) for r in v.splitlines() if r.strip()] for k, v in found}


def assert_same(got, wanted):
    assert list(got) == list(wanted)
    for key, rows in wanted.items():
        assert got[key].size == 0 or np.atleast_2d(got[key]).shape == np.shape(rows)
        np.testing.assert_allclose(got[key].ravel(), np.ravel(rows), rtol=1e-6, atol=2e-5)


def test_every_file_of_kaldis_is_read_as_its_dump_or_refused_by_name(kaldi_formats, kaldi):
    suffixes = (".ark", ".scp", ".gz", ".txt", ".mat", ".vec")
    names = [str(path) for path in sorted(Path().glob("*/*")) if path.suffix in suffixes]
    assert len(names) > 130
    for name in names:
        specifier = f"{'scp' if name.endswith('.scp') else 'ark'}:{name}"
        dump = DUMPS.get(name, name.split(".")[0] + ".txt")
        if reason := next((why for start, why in REFUSED.items() if name.startswith(start)), None):
            with pytest.raises(InputError, match=f"fash-an253-b.*{reason}"):
                dict(read_table(specifier))
        elif name.startswith(KEYLESS):
            with Path(name).open("rb") as stream:
                dumps = plain_dump("matrix/float.txt" if name.startswith("matrix") else dump)
                assert_same(
                    {"": read_object(stream)}, {"": dumps.get(Path(name).stem, dumps.get(""))}
                )
        else:
            assert_same(dict(read_table(specifier, allow_pipes=True)), plain_dump(dump))


def test_options_pipes_and_editors_marks_change_nothing(tmp_path):
    (tmp_path / "a b").write_bytes(
        b"\xef\xbb\xbfa\t[ 0 1.5 ]\r\n\r\nb\r\nc  7\r\nd [\r\n 1 2\r\n 3 4 ]"
    )
    wanted = {"a": [0, 1.5], "b": [], "c": [7], "d": [[1, 2], [3, 4]]}
    for specifier in (f"ark,t,s,cs:{tmp_path}/a b", f"b,ark:gzip -c '{tmp_path}/a b' | gunzip |"):
        assert {key: array.tolist() for key, array in read_table(specifier)} == wanted


class Trap:
    def __reduce__(self):
        return pytest.fail, ("an entry was unpickled",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a \0BFV \4" + struct.pack("<iff", 3, 1, 2), "a from .* cut short by 4 bytes"),
        (b"a \0B\4" + struct.pack("<iBi", 2, 4, 1), "cut short"),
        (b"a \0BFM " + struct.pack("<BiBi", 4, 2**31 - 1, 4, 2**31 - 1), "cut short"),
        (b"a \0BCM " + struct.pack("<ffii", 0, 1, -1, 5), "claims the shape"),
        (b"a PKL" + pickle.dumps(Trap()), "a pickle"),
        (b"a [\n 1 2\n 3 ]", "rows differ"),
        (b"a [\n 1 2\n", "closing"),
        (b"a 1 2.5", "not a row of integers"),
        (b"\0BFM ", "not a Kaldi archive"),
    ],
    ids=range(9),
)
def test_damaged_and_foreign_archives_are_refused(tmp_path, content, message):
    (tmp_path / "x.ark").write_bytes(content)
    with pytest.raises(InputError, match=message):
        dict(read_table(f"ark:{tmp_path}/x.ark"))


@pytest.mark.parametrize("command", ["gunzip -c missing.gz |", "gunzip -c missing.gz | cat |"])
def test_a_pipe_that_fails_is_an_error(command):
    with pytest.raises(InputError, match=r"status 1.*missing\.gz"):
        dict(read_table(f"ark:{command}"))


def test_random_damage_gives_arrays_or_our_error(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "x.ark"
    write_table(f"ark:{path}", [("a", np.ones((2, 2), "f")), ("b", np.ones((1, 3)))])
    whole, refused = path.read_bytes() + b"c \0B\4\1\0\0\0\4\7\0\0\0d [ 1 ]\n", 0
    for _ in range(500):
        content = bytearray(whole[: random.integers(1, 2 * len(whole))])
        content[random.integers(len(content))] = random.integers(256)
        path.write_bytes(content)
        try:
            assert all(isinstance(array, np.ndarray) for _, array in read_table(f"ark:{path}"))
        except InputError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("ark:x", "ark:x"),
        ("ark,t:x", "ark:x"),
        ("ark,scp:x,y", "scp:y"),
        ("ark,t,scp:x,y", "scp:y"),
        ("ark:| gzip -c > x", "'ark:gunzip -c < x |'"),
        ("ark:x.gz", "'ark:gunzip -c x.gz |'"),
    ],
)
def test_kaldi_reads_what_we_write(kaldi, tmp_path, monkeypatch, written, read):
    monkeypatch.chdir(tmp_path)
    matrices = {
        "a": np.array([[1, -np.inf], [1e-20, 0.1]], "f"),
        "none": np.zeros((0, 2), "f"),
        "é": np.ones((1, 1), "f"),
    }
    write_table(written, matrices.items())
    shell(f"copy-matrix {read} ark,t:dump")
    assert_same({key: value.clip(-1e30) for key, value in matrices.items()}, plain_dump("dump"))


def test_a_failed_write_leaves_the_old_table(tmp_path):
    (tmp_path / "x").write_text("old")
    with pytest.raises(InputError, match="one word"):
        write_table(f"ark,scp:{tmp_path}/x,{tmp_path}/y", [("a", np.ones((1, 1))), ("b c", None)])
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("x", "old")]


def test_priors_equal_those_of_analyze_counts_in_both_forms(kaldi_formats, tmp_path):
    shared = ("--alignments=ark:gunzip -c ali/pdf.gz |", "--num_labels=752")
    run("priors", *shared, f"--output={tmp_path}/counts")
    run("priors", *shared, "--format=label_mean", "--label_offset=1", f"--output={tmp_path}/mean")
    assert (tmp_path / "counts").read_bytes() == Path("prior/counts.txt").read_bytes()
    assert (tmp_path / "mean").read_bytes() == Path("prior/label_mean.ark").read_bytes()
    write_counts(tmp_path / "all", count_labels("ark:../an4_tri/pdf.1.gz", 752))
    assert (tmp_path / "all").read_bytes() == Path("../an4_tri/ali_train_pdf.counts").read_bytes()


def test_counts_stay_exact_and_labels_out_of_range_are_refused(tmp_path):
    write_counts(tmp_path / "mean", np.array([2**24 + 1, 1, 0]), format="label_mean")
    assert dict(read_table(f"ark:{tmp_path}/mean"))["label_mean"].tolist() == [
        [2**24 + 1],
        [1],
        [0],
    ]
    assert read_log_prior(tmp_path / "mean", 3) == pytest.approx([0, 0, 0], abs=1e-7)
    with pytest.raises(InputError, match="a has the label 3, but labels must be from 0 to 2"):
        count_labels("ark:echo a 0 3 |", 3)


def test_a_permissive_archive_gives_the_entries_before_its_damage(tmp_path, caplog):
    write_table(f"ark:{tmp_path}/x", [(key, np.ones((3, 2))) for key in "abc"])
    os.truncate(tmp_path / "x", (tmp_path / "x").stat().st_size - 5)
    assert list(dict(read_table(f"ark,p:{tmp_path}/x"))) == ["a", "b"]
    assert "Cannot read c" in caplog.text


def test_a_command_inherits_standard_input_and_its_warnings_are_shown():
    table = "--alignments=ark:echo WARNING: no key b >&2; cat |"
    result = run_process("priors", table, "--num_labels=2", "--output=-", input="a 1 1\n")
    assert (result.stdout, result.stderr) == (" [ 0.5 2.5 ]\n", "WARNING: no key b\n")
