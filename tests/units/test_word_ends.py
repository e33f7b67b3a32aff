"""Phones that have classes of their own at the ends of words."""

import dataclasses
import itertools

import numpy as np
import pytest

from tests.support.files import write_manifest
from tests.support.tone_corpus import NO_AUGMENTATION, TINY, speak
from tfasr.automata.search_graph import search_graph
from tfasr.automata.topology import expand, graph_for
from tfasr.config import CtcConfig, DecodeConfig, SequenceConfig, TrainConfig
from tfasr.data import prepare_corpus
from tfasr.decoding.frames.word_search import WordSearch
from tfasr.formats.arpa import uniform_model
from tfasr.inference import Aligner, Recognizer
from tfasr.models import load_model
from tfasr.models.building import build_model
from tfasr.ops import ctc_loss, full_sum_loss
from tfasr.training import train_ctc, train_sequence
from tfasr.units import Phones
from tfasr.units.word_ends import common_word_ends

WORD_ENDS = CtcConfig(heads=("phones",), word_ends=True, mmi=True)
SCHEDULE = TrainConfig(epochs=15, batch_size=4, learning_rate=0.01)


@pytest.fixture(scope="module", params=["ctc", "hmm"])
def model(request, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("word ends")
    encoder = dataclasses.replace(TINY, num_units=32, dropout=0, input_layers=1)
    settings = {"encoder": encoder, "config": SCHEDULE, "augment": NO_AUGMENTATION}
    if request.param == "ctc":
        train_ctc(data, folder, ctc=WORD_ENDS, **settings)
    else:
        train_sequence(data, folder, sequence=SequenceConfig(word_ends=True), **settings)
    return folder


def test_the_search_tells_apart_words_that_share_their_phones():
    lexicon = {"a": [("EY",)], "tea": [("T", "IY")], "eighty": [("EY", "T", "IY")]}
    units = Phones(("EY", "IY", "T"), lexicon=lexicon, word_ends=("EY", "IY"))
    graph = search_graph(units.topology, uniform_model(lexicon), units.pronunciations)
    for text, classes in {"a tea": [4, 3, 5], "eighty": [1, 3, 5]}.items():
        assert [units.topology.classes(symbol)[0] for symbol in units.split(text)] == classes
        search = WordSearch(graph, DecodeConfig())
        search.advance(np.log(np.eye(6)[classes] + 1e-4))
        assert graph.spell(search.labels()) == text.split()


def test_a_corpus_own_phones_may_each_end_a_word():
    units = Phones("AB", word_ends="A")
    logits = np.random.default_rng(0).normal(size=(1, 7, 4)).astype(np.float32)
    log_probs = logits - np.logaddexp.reduce(logits, axis=2, keepdims=True)
    graph = graph_for(units.targets("", ["A", "A", "B"]), units.topology)
    found = full_sum_loss(log_probs, [7], expand(graph, units.topology).automaton)
    strings = np.array(list(itertools.product([1, 3], [1, 3], [2])), np.int32)
    losses = ctc_loss(np.repeat(logits, 4, axis=0), [7] * 4, strings, [3] * 4).numpy()
    np.testing.assert_allclose(found, -np.log(np.exp(-losses).mean()), rtol=1e-5)


def test_a_model_keeps_its_word_ends_and_users_see_plain_phones(model):
    assert load_model(model).heads["phones"].units.get_config()["word_ends"] == ["B"]
    audio = speak("bad ab cd")
    assert Recognizer(model).transcribe(audio) == "bad ab cd"
    greedy = Recognizer(model, config=DecodeConfig(search="greedy"))
    assert set(greedy.transcribe(audio).split()) <= set("ABCD")
    phones = Aligner(model).align(audio, "bad ab cd").phones
    assert [phone.label for phone in phones] == list("BADABCD")


def test_only_a_phone_that_is_common_in_both_places_gets_a_second_symbol():
    phones = Phones("ABCD", lexicon={"ab": ["AB"], "bad": ["BAD"], "ba": ["BA"], "cd": ["CD"]})
    texts = ["ab <noise> bad unknown", "cd"] * 20
    assert common_word_ends([*texts, "ba " * 19], phones) == ["B"]
    assert common_word_ends([*texts, "ba " * 20], phones) == ["A", "B"]


def test_a_corpus_with_its_own_phones_gets_no_word_ends(corpus, tmp_path):
    entries = [{"key": f"{corpus}/wav/train{n}.wav", "text": "ab ba"} for n in range(30)]
    write_manifest(tmp_path / "train.jsonl", [{**e, "arpabet": "A B B A"} for e in entries])
    (tmp_path / "lexicon.txt").write_text("ab A B\nba B A\n")
    prepare_corpus(tmp_path, tmp_path / "data")
    built = build_model(tmp_path / "data", encoder=TINY, ctc=WORD_ENDS)
    assert built.heads["phones"].units.symbols == ("A", "B")


@pytest.mark.slow
def test_fine_tuning_starts_both_symbols_of_a_phone_from_its_weights(data, trained, tmp_path):
    still = TrainConfig(epochs=1, learning_rate=0.0)
    train_ctc(data, tmp_path, init_model=trained, ctc=WORD_ENDS, config=still)
    old, new = (load_model(m).heads["phones"].projection.kernel for m in (trained, tmp_path))
    np.testing.assert_allclose(new.numpy(), old.numpy()[:, [0, 1, 2, 3, 4, 2]], atol=1e-6)
