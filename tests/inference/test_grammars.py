"""Grammars in the recogniser and in its command, for each kind of head."""

import numpy as np
import pytest
import soundfile

from tests.support import stand_in_parakeet as parakeet
from tests.support.commands import run
from tests.support.paths import STORED
from tests.support.serving import BUNDLE, with_pauses
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.config import DecodeConfig
from tfasr.decoding.grammars.grammar import as_grammar
from tfasr.decoding.grammars.spelling import SpelledGrammar
from tfasr.inference import Recognizer
from tfasr.inference._windowed_listener import WindowedListener
from tfasr.inference.running_search import text_of
from tfasr.inference.searcher import Detail

PHRASES = ["AB, cd!", "bad"]
MODELS = {
    "letters": (BUNDLE, "text"),
    "phones": (BUNDLE, "phones"),
    "hmm": (STORED / "2/hmm", "auto"),
}


@pytest.fixture(scope="module", params=MODELS)
def recognizer(request):
    model, head = MODELS[request.param]
    return Recognizer(model, config=DecodeConfig(head=head), grammar=PHRASES, threads=1)


def live_texts(listener, samples):
    results = [result for part in np.array_split(samples, 40) for result in listener.accept(part)]
    return [result.text for result in results + listener.finish()]


def test_speech_gives_its_phrase_or_is_rejected(recognizer):
    texts = [recognizer.transcribe(speak(text)) for text in ("ab cd", "bad", "cd cd ab")]
    assert texts == ["AB, cd!", "bad", "[unk]"]


@pytest.mark.parametrize("recognizer", ["phones", "hmm"], indirect=True)
def test_a_keyword_is_found_with_its_time(recognizer):
    result = recognizer.recognize(speak("cd cd bad cd"), grammar=["bad", "[unk]"])
    assert result.text == "[unk] bad [unk]"
    assert 0.8 < result.words[1].start < result.words[1].end < 1.5


def test_a_file_and_live_audio_give_each_utterance(recognizer):
    samples = with_pauses(["ab cd", "cd cd ab", "bad"])
    assert recognizer.transcribe(samples) == "AB, cd! [unk] bad"
    assert live_texts(recognizer.listen(), samples) == ["AB, cd!", "[unk]", "bad"]


def test_a_word_that_the_model_cannot_say_is_refused_with_its_line(recognizer):
    with pytest.raises(InputError, match="grammar:2: the model cannot spell or pronounce xyz"):
        recognizer.with_grammar(["ab", "cd xyz"])


def test_a_causal_listener_waits_longer_inside_a_phrase(trained):
    recognizer, samples = Recognizer(trained), with_pauses(["ab", "cd"], pause_seconds=1)
    assert live_texts(recognizer.listen(grammar=["ab cd"]), samples) == ["ab cd"]
    assert live_texts(recognizer.listen(grammar=["ab", "cd"]), samples) == ["ab", "cd"]


def stand_in_searcher(network, grammar):
    spelled = SpelledGrammar(as_grammar(grammar), network.model.heads["text"].units, "en")
    return network.head().grammar_searcher(DecodeConfig(), spelled, is_unbroken=False)


def test_a_phrase_runs_on_through_a_transducers_windows():
    network, words = parakeet.StandIn().network(), parakeet.random_words(150)
    samples = parakeet.with_hiss(parakeet.silence(0.5), parakeet.speech(words), parakeet.silence(2))
    text = " ".join(words)
    searcher, pieces = stand_in_searcher(network, [text]), list(network.pieces([samples]))
    assert len(pieces) > 1 and text_of(searcher, pieces) == text
    listener = WindowedListener(network, searcher, Detail(True), lambda result: result, None)
    assert live_texts(listener, samples) == [text]


def test_a_windowed_listener_waits_longer_inside_a_phrase():
    network, pause = parakeet.StandIn().network(), parakeet.silence(1.2)
    start = parakeet.with_hiss(pause, parakeet.speech(["do", "re"]), pause)
    searcher = stand_in_searcher(network, ["do re mi"])
    listener = WindowedListener(network, searcher, Detail(True), lambda result: result, None)
    assert not listener.accept(start) and listener.partial() == "do re"
    (result,) = listener.accept(parakeet.with_hiss(parakeet.speech(["mi"]), pause))
    assert result.text == "do re mi"


def test_a_calls_grammar_replaces_hotwords_and_cannot_be_used_with_them():
    favouring = Recognizer(BUNDLE, hotwords=["ab"], threads=1)
    assert favouring.transcribe(speak("bad"), grammar=["cd"]) == "[unk]"
    assert favouring.transcribe(speak("bad")) == "bad"
    with pytest.raises(InputError, match="Hotwords cannot be used with a grammar"):
        favouring.with_grammar(["cd"]).transcribe(speak("bad"), hotwords=["ab"])


def test_the_command_makes_a_result_again_when_its_grammar_changes(tmp_path):
    soundfile.write(audio := tmp_path / "a.wav", speak("bad"), RATE)
    grammar, out = tmp_path / "menu.txt", tmp_path / "out"
    for phrase, text in (("Bad!", "Bad!"), ("cd", "[unk]")):
        grammar.write_text(phrase)
        run("transcribe", f"--model={BUNDLE}", f"--grammar={grammar}", f"--output_dir={out}", audio)
        assert (out / "a.txt").read_text().split()[-1] == text
