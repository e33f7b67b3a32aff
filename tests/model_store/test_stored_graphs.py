"""Graphs in a model directory that are damaged, or that need packages which are absent."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.paths import STORED
from tests.support.tone_corpus import speak
from tfasr import InputError
from tfasr.config import DecodeConfig
from tfasr.inference import Recognizer, stored_decode_config
from tfasr.inference.loading import load_network
from tfasr.model_store.graphs import GraphStore, read_decoder


def stored_graph(directory, head):
    model = load_network(directory).model
    return GraphStore(directory).load(head, model.heads[head].units, model.lexicon)


def copy_of(version, tmp_path):
    return shutil.copytree(STORED / version / "recognizer", tmp_path / "model")


@pytest.mark.parametrize("suffix", ["npz", "json"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"cut")])
def test_a_damaged_or_missing_graph_is_built_again(damage, suffix, tmp_path, caplog):
    model = copy_of("2", tmp_path)
    key = read_decoder(model).graphs["phones"]
    wanted = stored_graph(model, "phones")
    damage(model / f"graphs/{key}.{suffix}")
    for _ in range(2):
        found = stored_graph(model, "phones")
        assert found.words == wanted.words
        np.testing.assert_array_equal(found.arcs, wanted.arcs)
        np.testing.assert_array_equal(found.nodes, wanted.nodes)
    assert caplog.text.count("built again") == 1


@pytest.mark.parametrize(("version", "files"), [("1", "*.fst"), ("2", "*z")])
def test_the_advice_works_where_a_graph_cannot_be_built_again(version, files, tmp_path):
    model = copy_of(version, tmp_path)
    for path in (model / "graphs").glob(files):
        path.write_bytes(b"cut")
    with pytest.raises(InputError, match="give --lm"):
        Recognizer(model, config=DecodeConfig(search="graph"))
    (lm,) = (STORED / "2/recognizer/graphs").glob("*.arpa.gz")
    assert Recognizer(model, lm=lm).transcribe(speak("bad ab cd")) == "bad ab cd"


def test_only_a_graph_of_version_1_needs_kaldi_decoder(monkeypatch):
    monkeypatch.setitem(sys.modules, "kaldi_decoder", None)
    old, new = STORED / "1/recognizer", STORED / "2/recognizer"
    assert stored_graph(new, "text").words
    with pytest.raises(InputError, match="pip install kaldi-decoder kaldifst"):
        stored_graph(old, "text")


def test_a_stored_model_gets_the_default_hotword_weight():
    stored = stored_decode_config(STORED / "2/recognizer")
    assert stored.hotword_weight == DecodeConfig().hotword_weight
