"""The graph searches of a SavedModel, beside the native ones."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow as tf

from tests.support.paths import STORED
from tests.support.random_transducer import Pieces
from tests.support.tone_corpus import speak
from tfasr.automata.search_graph import search_graph
from tfasr.config import DecodeConfig, LmConfig
from tfasr.export import _tokens, export_saved_model
from tfasr.export._text import GraphTranscriber
from tfasr.formats.arpa import ArpaFile, read_arpa, uniform_model
from tfasr.inference import Recognizer
from tfasr.inference.frame_searcher import FrameSearcher
from tfasr.inference.hotwords import extended
from tfasr.lm.estimation import estimate_ngrams
from tfasr.model_store.graphs import GraphStore, read_decoder, write_decoder
from tfasr.model_store.info import HeadInfo, Inputs, ModelInfo
from tfasr.models import load_model
from tfasr.units import Characters, Phones
from tfasr.units.kinds import SECOND_SPACE

RANDOM = np.random.default_rng(0)
WORDS = sorted({"".join(RANDOM.choice(list("abc"), RANDOM.integers(1, 6))) for _ in range(50)})
# Some words have two pronunciations, and some share one.
LEXICON = {word: [tuple(word), tuple(word[::-1])][: 1 + len(word) % 2] for word in WORDS}
OPEN = {"open_vocabulary": True, "spelling_cost": 0.3}


def language_model(order, words=WORDS):
    random = np.random.default_rng(order)
    sentences = [" ".join(random.choice(words[:: random.integers(1, 9)], 5)) for _ in range(150)]
    model = estimate_ngrams(sentences, LmConfig(order=order), extra_words=words)
    return read_arpa(ArpaFile("lm", b"".join(model.arpa_text())))


def searcher_of(units, ngrams, **settings):
    config = DecodeConfig(search="graph", head="head", **settings)
    graph = search_graph(units.topology, ngrams, units.pronunciations, units.separator)
    prior = np.random.default_rng(0).dirichlet(np.full(units.num_classes, 5))
    heads = {"head": HeadInfo(units, np.log(prior, dtype=np.float32))}
    model = ModelInfo(Inputs(rate=100, hop=1, span=1), heads, None, uppercase=True)
    return FrameSearcher(model, config, extended(graph, units, config))


def random_batch(num_classes, count=24):
    """From no frames upwards, and from flat to sharp. The padding is not neutral."""
    random = np.random.default_rng(num_classes)
    logits = random.normal(size=(count, count, num_classes)) * random.uniform(1, 6, (count, 1, 1))
    return tf.nn.log_softmax(logits.astype(np.float32)).numpy(), np.arange(count, dtype=np.int32)


def both_texts(searcher, log_probs, lengths):
    transcribe = tf.function(GraphTranscriber(searcher).__call__, autograph=False)
    found = transcribe({searcher.head: tf.constant(log_probs)}, tf.constant(lengths))
    wanted = []
    for frames, length in zip(log_probs, lengths, strict=True):
        search = searcher.begin(with_words=False, nbest=1)
        search.advance(frames[:length])
        wanted.append(search.transcript().text)
    return [text.decode() for text in found.numpy()], wanted


@pytest.mark.parametrize(
    ("units", "order", "settings"),
    [
        (Phones("abc", lexicon=LEXICON), 4, {"lm_weight": 1.4, "word_penalty": -1.0}),
        (Phones("abc", "hmm", 2, LEXICON), 2, {"prior_scale": 1.0, "word_penalty": 0.7}),
        (Characters([*" abc.", SECOND_SPACE]), 3, {"lm_weight": 0.5, **OPEN}),
        (Pieces([" a", " b", " c", "a", "b", "c", "ab"]), 3, {"word_penalty": -2.0, **OPEN}),
        (Characters("abc", spaced=False), 1, OPEN),
    ],
    ids=["ctc", "hmm", "letters", "subwords", "unspaced"],
)
def test_it_gives_the_words_of_the_native_search_on_random_scores(units, order, settings):
    searcher = searcher_of(
        units, language_model(order), max_active=10**12, graph_beam=12.0, **settings
    )
    found, wanted = both_texts(searcher, *random_batch(units.num_classes))
    assert found == wanted
    assert wanted[0] == "" and len(set(wanted)) > 12
    if units.spaced:
        has_spelled_words = bool(set(" ".join(wanted).lower().split()) - set(WORDS))
        assert has_spelled_words == searcher.config.open_vocabulary


def test_a_crowded_beam_loses_few_words_and_bad_scores_do_no_harm():
    units = Phones("abc", lexicon=LEXICON)
    log_probs, lengths = random_batch(units.num_classes)
    log_probs[-1, 3], log_probs[-2, :, 1], log_probs[-3, 5, 2] = np.nan, -np.inf, np.inf
    searcher = searcher_of(units, language_model(3), max_active=300, graph_beam=200.0)
    found, wanted = both_texts(searcher, log_probs, lengths)
    assert np.mean(np.equal(found, wanted)) >= 0.9
    assert all(found[-3:])


def test_where_no_word_ends_in_the_beam_the_finished_words_remain(monkeypatch):
    monkeypatch.setattr(_tokens, "_MOST_CONSTANT_BYTES", 0)  # As a huge graph, it is in variables.
    units = Characters(" abc")
    searcher = searcher_of(units, uniform_model(["a", "bcbc"]), graph_beam=3.0)
    log_probs = np.where(np.eye(5)[[[2, 1, 3, 4], [2, 1, 2, 2]]], 0, -30).astype(np.float32)
    found, wanted = both_texts(searcher, log_probs, [4, 4])
    assert found == wanted == ["A", "A A"]


def test_a_graph_of_version_1_gives_the_words_of_kaldi_decoder():
    pytest.importorskip("kaldi_decoder")
    model = load_model(directory := STORED / "1/hmm").info()
    units = model.heads["phones"].units
    config = dataclasses.replace(read_decoder(directory).config, lm_weight=0.6, word_penalty=-1.5)
    searcher = FrameSearcher(model, config, GraphStore(directory).load("phones", units, None))
    found, wanted = both_texts(searcher, *random_batch(units.num_classes))
    assert found == wanted and len(set(wanted)) > 5


def test_the_export_follows_the_stored_search(tmp_path):
    model = shutil.copytree(STORED / "2/recognizer", tmp_path / "model")
    decoder = read_decoder(model)
    assert decoder.config.head == "phones"  # The main head is the other one.
    config = dataclasses.replace(decoder.config, word_penalty=-9.0)  # This adds words.
    write_decoder(model, decoder._replace(config=config))
    export_saved_model(model, tmp_path / "saved")
    exported = tf.saved_model.load(str(tmp_path / "saved"))

    clips = [speak("bad ab cd"), np.zeros(0, np.float32), speak("cd")]
    lengths = tf.constant([len(clip) for clip in clips])
    waveform = tf.RaggedTensor.from_row_lengths(np.concatenate(clips), lengths).to_tensor()
    serve = exported.signatures["serving_default"]
    outputs = serve(waveform=waveform, lengths=lengths)
    wanted = list(map(Recognizer(model, engine="keras").transcribe, clips))
    assert [text.decode() for text in outputs["text"].numpy()] == wanted
    assert wanted[0] and wanted[0] != "bad ab cd"
    assert set(outputs) == {"text", "log_probs", "phones_log_probs", "lengths"}
    assert serve(waveform=tf.zeros([1, 0]), lengths=tf.constant([0]))["text"].numpy() == [b""]
