import html
import io
import json

import numpy as np
import pytest
import soundfile
import srt
import webvtt

from tests.support.commands import run
from tests.support.tone_corpus import LEXICON, PAUSE_SECONDS, PHONE_SECONDS, RATE, speak
from tfasr.config import DecodeConfig
from tfasr.decoding.confidence import confidences, fit
from tfasr.formats.transcripts.results import joined
from tfasr.inference import Alternative, Recognizer, Transcript, Word
from tfasr.inference.frame_searcher import FrameSearcher
from tfasr.model_store.graphs import GraphStore
from tfasr.models import load_model


@pytest.mark.parametrize(
    ("search", "head"),
    [("greedy", "text"), ("beam", "text"), ("graph", "text"), ("graph", "phones")],
)
def test_each_search_gives_times_confidences_and_alternatives(search, head, trained):
    recognizer = Recognizer(trained, config=DecodeConfig(search=search, head=head))
    result = recognizer.recognize(speak("bad ab cd", 3), nbest=4)
    assert result.text == "bad ab cd" == " ".join(word.word for word in result.words)
    start = PAUSE_SECONDS
    for word in result.words:
        end = start + PHONE_SECONDS * len(LEXICON[word.word].split())
        assert start - 0.1 < word.start < word.end < end + 0.15 and 0.5 < word.confidence <= 1
        start = end + PAUSE_SECONDS
    texts, scores = zip(*result.alternatives, strict=True)
    assert texts[0] == result.text and len(set(texts)) == len(texts) <= 4
    assert list(scores) == sorted(scores, reverse=True)
    if search != "graph":  # In clear speech, no other words of the lexicon come near the best.
        assert len(texts) == 4


@pytest.mark.parametrize("head", ["text", "phones"])
def test_the_graph_search_lists_the_best_sentences_with_their_scores(head, trained, tmp_path):
    """Two words are in doubt, at odds of 3 to 1 and 9 to 1, so four sentences are possible."""
    model = load_model(trained)
    units = model.heads[head].units
    _, graph = GraphStore(tmp_path).graph(head, units, model.lexicon, None)

    def frames(chances):
        """A word of two symbols, and the pause after it."""
        probabilities = np.full((3, units.num_classes), 1e-12)
        for word, chance in chances.items():
            classes = [units.topology.classes(s)[0] for s in units.pronunciations(word)[0]]
            probabilities[[0, 1], classes] = np.sqrt(chance)
        probabilities[2, units.spellings.index(units.separator or "")] = 1
        return np.log(probabilities).astype("f")

    config = DecodeConfig(search="graph", head=head, prior_scale=0)
    search = FrameSearcher(model.info(), config, graph).begin(with_words=True, nbest=4)
    search.advance(frames({"ab": 0.75, "cd": 0.25}))
    search.advance(frames({"ab": 0.1, "cd": 0.9}))
    texts, scores = zip(*search.transcript().alternatives, strict=True)
    assert texts == ("ab cd", "cd cd", "ab ab", "cd ab")
    np.testing.assert_allclose(scores, -np.log([1, 3, 9, 27]), atol=2e-3)


def test_the_command_writes_each_format_for_a_folder(trained, tmp_path):
    (tmp_path / "audio").mkdir()
    for name in ("ab", "cd"):
        soundfile.write(tmp_path / f"audio/{name}.wav", speak(f"{name} bad"), RATE)

    def printed(*flags, status=0):
        return run("transcribe", f"--model={trained}", *flags, "audio", cwd=tmp_path, status=status)

    first, second = map(json.loads, printed("--format=json").stdout.splitlines())
    assert (first["id"], second["text"]) == ("ab", "cd bad")
    word = first["words"][0]
    assert list(word) == ["word", "start", "end", "confidence"]
    times = f"{word['start']:.3f} {word['end'] - word['start']:.3f}"
    assert printed("--format=ctm").stdout.startswith(f"ab 1 {times} ab {word['confidence']:.3f}\n")
    assert "--output_dir" in printed("--format=srt", status=2).stderr
    printed("--format=srt", "--output_dir=out")
    assert [cue.content for cue in srt.parse((tmp_path / "out/cd.srt").read_text())] == ["cd bad"]
    assert "up to date" in printed("--format=srt", "--output_dir=out").stderr


def transcript(labels, pauses):
    starts = np.cumsum(np.add(pauses, 0.3))
    words = [Word(label, t, t + 0.3, 1.0) for label, t in zip(labels, starts, strict=True)]
    return Transcript(" ".join(labels), words)


@pytest.mark.parametrize("seed", range(5))
def test_subtitles_keep_all_words_in_short_cues_that_break_at_pauses(seed):
    random = np.random.default_rng(seed)
    labels = ["x" * size for size in random.integers(1, 12, 300)]
    result = transcript(labels, random.choice([0, 0.1, 0.3, 2], 300, p=[0.7, 0.15, 0.1, 0.05]))
    cues = list(srt.parse(result.formatted("srt", "a")))
    words, end = iter(result.words), 0
    for cue in cues:
        said = [next(words) for _ in cue.content.split()]
        assert [word.word for word in said] == cue.content.split()
        assert cue.content.count("\n") <= 1 and max(map(len, cue.content.split("\n"))) <= 42
        assert end <= cue.start.total_seconds() == pytest.approx(said[0].start, abs=1e-3)
        assert said[-1].end - 1e-3 <= (end := cue.end.total_seconds()) <= said[0].start + 7.001
        assert all(np.diff([word.start for word in said]) < 2)
    captions = webvtt.from_buffer(io.StringIO(result.formatted("vtt", "a")))
    assert [caption.text for caption in captions] == [cue.content for cue in cues]
    assert next(words, None) is None


def test_words_that_look_like_markup_stay_text():
    result = transcript(["<b>", "a&b", "-->", r"{\an8}"], [0] * 4)
    (caption,) = webvtt.from_buffer(io.StringIO(result.formatted("vtt", "a")))
    assert html.unescape(caption.text) == result.text
    (cue,) = srt.parse(result.formatted("srt", "a"))
    assert cue.content.replace("\u2060", "") == result.text
    assert not [mark for mark in ("<b", "-->", "{\\") if mark in cue.content]


def test_the_alternatives_of_parts_mix_in_the_order_of_their_scores():
    parts = [
        Transcript(first, [], [Alternative(first, 0), Alternative(second, score)])
        for first, second, score in (("a", "b", -2), ("c", "d", -1))
    ]
    assert joined(parts, " ", 4).alternatives == [("a c", 0), ("a d", -1), ("b c", -2), ("b d", -3)]


def test_calibration_finds_the_weights_that_made_the_errors():
    random, true = np.random.default_rng(0), [1.0, 2.0, -0.5]
    signs = np.column_stack([np.ones(20000), random.normal(size=(20000, 2))])
    is_right = random.random(20000) < confidences(signs, true)
    np.testing.assert_allclose(fit(signs, is_right, [0.0] * 3), true, atol=0.08)


def test_a_result_has_the_language_of_most_of_its_text():
    def language(*parts):
        return joined([Transcript(text, language=code) for text, code in parts], " ", 1).language

    assert language(("yes", "en"), ("guten Morgen", "de"), ("no", "en")) == "de"
    assert language(("yes", "en"), ("not a known one", None)) is None
    assert language(("", None), ("yes", "en")) == "en"
    assert language() is None
    assert json.loads(Transcript("a").formatted("json", "a"))["language"] is None
    assert json.loads(Transcript("a", language="en").formatted("json", "a"))["language"] == "en"


def test_the_language_says_whether_a_number_with_a_full_stop_ends_a_cue():
    labels = ["Er", "wurde", "3.", "Sieger"]
    words = [Word(label, 0.3 * n, 0.3 * n + 0.3, 1.0) for n, label in enumerate(labels)]
    for language, count in (("de", 1), ("en", 2)):
        result = Transcript(" ".join(labels), words, language=language)
        assert len(list(srt.parse(result.formatted("srt", "a")))) == count
