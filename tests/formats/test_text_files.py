"""Text as people type and save it: encodings, tables, keyed files and flag files."""

import json
import math
import subprocess

import pytest

from tests.support.commands import run
from tests.support.files import write
from tests.support.lhotse_entries import RECORDING, SUPERVISION
from tfasr import InputError
from tfasr.bin._flags import Flags, UsageError
from tfasr.formats import read_lexicon
from tfasr.formats.corpora import read_corpus
from tfasr.formats.text import read_keyed, read_lines
from tfasr.formats.transcripts.reading import read_transcripts


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("cp1251", "text:30001: this is not UTF-8"),
        ("shift_jis", "text:30001: this is not UTF-8"),
        ("iso2022_jp", "text:30001 holds an escape code"),
        ("utf-16-le", "Save"),
        ("utf-32", "Save"),
    ],
)
def test_other_encodings_are_refused(tmp_path, encoding, message):
    (tmp_path / "text").write_bytes(("go\n" * 30000 + "привет\n").encode(encoding))
    with pytest.raises(InputError, match=message):
        list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_characters_and_line_ends_may_straddle_blocks(tmp_path, encoding, end):
    lines = [f"привет {number}" for number in range(12000)]
    (path := tmp_path / "text").write_bytes(end.join(lines).encode(encoding))
    assert list(read_lines(path)) == [(f"{path}:{n}", line) for n, line in enumerate(lines, 1)]


def training_set(folder, files):
    return read_corpus(write(folder, files)).splits["train"]


@pytest.mark.parametrize(
    "table",
    [
        "audio_file|text|speaker_name\nwavs/a.wav|the path home|anna\nwavs/b.wav|go on|ben",
        "id|text|speaker\na|the path home|anna\nb|go on|ben",
        "a|the path home|anna\nb|go on|ben",
        'sep=|\nMy clips||\n"a"|"the path home"|"anna"\n"b"|"go on"|"ben"',
        "wavs/a.wav|anna|the path home\nwavs/b.wav|ben|go on",
        "Speaker;File Name;Text;;\nanna;wavs\\a.wav;the path home;;\n;;;;\nben;wavs/b.wav;go on",
        "My clips, 2024\n\npath,text,speaker\na.wav,the path home,anna\nb.wav,go on,ben",
        'path,text,speaker\na.wav,"the path\nhome",anna\npath,text,speaker\nb.wav,go on,ben',
        "\tpath\tnote\ttext\tspeaker\n\ta.wav\t\tthe path home\tanna\n1\tb.wav\tx\tgo on\tben",
        "id,path,text,speaker\n0,a.wav,the path home,anna\n1,b.wav,go on,ben",
    ],
)
def test_columns_are_known_by_name_or_by_what_they_hold(tmp_path, table):
    found = training_set(tmp_path, {"metadata.csv": table, "wavs/a.wav": "", "wavs/b.wav": ""})
    assert [(u.id, u.text, u.speaker, u.audio.location) for u in found] == [
        ("a", "the path home", "anna", f"{tmp_path}/wavs/a.wav"),
        ("b", "go on", "ben", f"{tmp_path}/wavs/b.wav"),
    ]


def test_what_a_table_holds_besides_is_named(tmp_path, caplog):
    caplog.set_level("INFO", "tfasr")
    training_set(tmp_path, {"train.csv": "Clips\nwav_filename,Age,transcript,set\na.wav,9,go,loud"})
    assert "columns not used: Age, set." in caplog.text and "no rows: Clips." in caplog.text


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a|go home now|geh nach Hause\nb|it is late|es ist spät", "not clear which column"),
        ("a|yes|Ann Lee\nb|yes|Bo Li\nc|no|Ann Lee\nd|no|Bo Li", "not clear which column"),
        ('path|text|speaker\na.wav|"go\non"|anna', "csv:2: a cell runs on"),
        ('a|"go\non"|go on', "csv:2: write `id.text`, on one line"),
        ("go on|a\ngo home|b", "which column of .* is the id"),
        ("a|go|anna|en", "more than three columns"),
        ("file_name|label\na.wav|go", "no header with a column named"),
        ("path,text,text\na.wav,go,stop", "two columns named text"),
        ('path,text\na.wav,"go\nb.wav,on"', "csv:2: a quote that opens here"),
        ("path,text,start,end\na.wav,go,2,1", "before its start"),
        ("path,text,split\na.wav,go,train\nb.wav,on,", "csv:3 names no split"),
    ],
)
def test_unclear_tables_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        training_set(tmp_path, {"metadata.csv": table})


@pytest.mark.parametrize(
    ("name", "text", "times"),
    [
        ("metadata.csv", "path,text,offset,duration\na.wav,go,1.5,2", (1.5, 3.5)),
        ("metadata.csv", "path;text;Start (s);End (s)\na.wav;go;1,5;3,5", (1.5, 3.5)),
        ("metadata.csv", "path,text,start_ms,end_ms\na.wav,go,1500,3500", (1.5, 3.5)),
        ("metadata.csv", "path,text,start,end\na.wav,go,,", (0, math.inf)),
        ("train.jsonl", '{"key": "a.wav", "text": "go", "start": 1.5, "end": 3.5}', (1.5, 3.5)),
        ("train.jsonl", '{"key": "a.wav", "text": "go", "duration": 2}', (0, 2)),
    ],
)
def test_times_give_the_segment(tmp_path, name, text, times):
    (found,) = training_set(tmp_path, {name: text})
    assert (found.audio.start_seconds, found.audio.end_seconds) == times


SETS = {"a": "train", "b": "validation", "c": "test", "d": "train"}


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("metadata.csv", "file_name,text\n", "data/{1}/{0}.wav,go\n"),
        ("metadata.csv", "", "{1}/{0}.wav|go\n"),
        ("metadata.csv", "file_name,text,split\n", "{0}.wav,go,{1}\n"),
        ("metadata.jsonl", "", '{{"file_name": "{0}.wav", "text": "go", "split": "{1}"}}\n'),
    ],
)
def test_one_table_keeps_its_sets(tmp_path, name, header, row):
    write(tmp_path, {name: header + "".join(row.format(*pair) for pair in SETS.items())})
    for corpus in (tmp_path, tmp_path / name):
        found = {k: [u.id for u in v] for k, v in read_corpus(corpus).splits.items()}
        assert found == {"train": ["a", "d"], "dev": ["b"], "test": ["c"]}
    chosen = read_corpus(tmp_path, sets={"dev": ["none"], "test": ["validation", "test"]})
    assert chosen.parts == {"train": {"train": 2}, "test": {"validation": 1, "test": 1}}


def test_a_split_is_known_however_it_is_typed(tmp_path):
    table = "path,text,split\na.wav,go,Train.\nb.wav,go,train\nc.wav,go, TEST"
    assert [u.id for u in training_set(tmp_path, {"metadata.csv": table})] == ["a", "b"]


def test_a_folder_above_all_the_audio_names_no_set(tmp_path):
    table = "path,text\n/my_test/s1/a.wav,go\n/my_test/s2/b.wav,on"
    assert len(training_set(tmp_path, {"metadata.csv": table})) == 2


@pytest.mark.parametrize(
    "files",
    [
        {"train.tsv": "path\tsentence\na.mp3\t\nb.mp3\tgo", "clips/a.mp3": ""},
        {"metadata.csv": "a|\nb|go"},
        {"train.jsonl": '{"key": "a.wav", "text": null}\n{"key": "b.wav", "text": "go"}'},
        {"wav.scp": "a a.wav\nb b.wav", "text": "a\nb go"},
    ],
)
def test_empty_transcripts_are_handed_on(tmp_path, files):
    assert [u.text for u in training_set(tmp_path, files)] == ["", "go"]


def test_two_corpora_in_one_folder_are_both_read_or_asked_about(tmp_path):
    for name in ("cv-cy", "cv-ga"):
        supervision = {**SUPERVISION, "id": name}
        cut = {"start": 0, "supervisions": [supervision], "recording": RECORDING}
        entries = {"supervisions": supervision, "recordings": RECORDING, "cuts": cut}
        write(
            tmp_path / "a", {f"{name}_{k}_train.jsonl": json.dumps(v) for k, v in entries.items()}
        )
        write(tmp_path / "b" / name, {"train.tsv": "path\tsentence\na\tgo", "clips/a.mp3": ""})
    assert [u.id for u in read_corpus(tmp_path / "a").splits["train"]] == ["cv-cy", "cv-ga"]
    with pytest.raises(InputError, match=r"several corpora: .*cv-cy.*cv-ga"):
        read_corpus(tmp_path / "b")


COMMAND_SOURCE = {"type": "command", "channels": [0], "source": "cat a"}


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "a cat a |", "text": "a go"},
        {"feats.scp": "a cat a |", "text": "a go"},
        {
            "supervisions_train.jsonl": json.dumps(SUPERVISION),
            "recordings_train.jsonl": json.dumps({"id": "r", "sources": [COMMAND_SOURCE]}),
        },
    ],
)
def test_a_command_in_a_corpus_needs_allow_pipes(tmp_path, files):
    with pytest.raises(InputError, match=r"`cat a`.*--allow_pipes"):
        training_set(tmp_path, files)
    assert read_corpus(tmp_path, allow_pipes=True).splits["train"][0].audio.is_command


@pytest.mark.parametrize("separator", [",", ", ", ";", "|", ":", "="])
def test_keyed_files_with_another_separator_are_refused(tmp_path, separator):
    write(tmp_path, {"ref": f"u1{separator}one two three\nu2{separator}four five\n"})
    message = f"`{separator.strip()}` after each"
    assert message in run("score", "--ref=ref", "--hyp=ref", cwd=tmp_path, status=1).stderr
    for read in (read_keyed, read_lexicon):
        with pytest.raises(InputError, match="after each"):
            read(tmp_path / "ref")


@pytest.mark.parametrize(
    "text",
    [
        'id,text\n"Lee, A",one two',
        "Speaker\tText\tID\nann\tone two\tLee,_A",
        "# Checked twice\nLee,_A one two",
    ],
)
def test_headers_and_comments_are_no_transcripts(tmp_path, text):
    assert read_transcripts(write(tmp_path, {"ref": text}) / "ref") == {"Lee,_A": "one two"}


def test_transcripts_with_an_unnamed_third_column_are_refused(tmp_path):
    with pytest.raises(InputError, match="more than two columns"):
        read_transcripts(write(tmp_path, {"ref": "u1\tanna\tone two"}) / "ref")


def parsed(folder, line):
    flags = Flags()
    flags.add("text", "")
    flags.add("order", "")
    flags.parse([f"--flagfile={write(folder, {'flags': line}) / 'flags'}"])
    return [f"--text={flags.text}", f"--order={flags.order}"]


@pytest.mark.parametrize(
    "line",
    [
        "--text=a --order=2",
        '--text="notes #2.txt" --order=2  # It\'s enough.',
        "--text=a#b \\\n  --order=-2",
        "--text=my\\ notes '--order=\"2\"'",
    ],
)
def test_a_flag_file_is_split_as_the_shell_splits_it(tmp_path, line):
    printed = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True)
    assert parsed(tmp_path, line) == printed.splitlines()


@pytest.mark.parametrize("line", ["--text=my notes", "--text=it's", "--text = a", "--text a b"])
def test_a_flag_file_that_a_shell_would_not_take_is_refused(tmp_path, line):
    with pytest.raises(UsageError, match="flags:1: "):
        parsed(tmp_path, line)
