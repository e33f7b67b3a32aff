"""A client's grammar, on a file and on a live stream."""

import json

import pytest

from tests.support.serving import BUNDLE, ask, encoded, form, listen, pcm, serving, texts_of
from tests.support.tone_corpus import speak
from tfasr.inference import Recognizer

SPEECH = speak("cd ab")


@pytest.fixture(scope="module")
def server():
    with serving(Recognizer(BUNDLE, grammar=["bad"], threads=1)) as served:
        yield served


def test_a_requests_grammar_replaces_the_servers(server):
    grammar = "#JSGF V1.0;\r\ngrammar a;\r\npublic <a> = (AB | CD)+;"
    assert server.transcribe(encoded(SPEECH), extra_body={"grammar": grammar}).text == "CD AB"
    assert server.transcribe(encoded(SPEECH)).text == "[unk]"


def test_a_prompt_beside_a_grammar_gives_a_warning(server):
    status, headers, text = server.post(form(encoded(speak("bad")), prompt="ab, cd"))
    assert (status, json.loads(text)["text"]) == (200, "bad")
    assert "had no effect" in headers["X-Tfasr-Warning"]


def test_a_bad_grammar_is_refused_and_a_path_is_not_read(server, tmp_path):
    (path := tmp_path / "menu.txt").write_text("cd ab")
    for grammar, message in (("ab\ncd | ab", "grammar:2: "), (str(path), "cannot spell")):
        status, _, text = server.post(form(encoded(SPEECH), grammar=grammar))
        error = json.loads(text)["error"]
        assert (status, error["param"]) == (400, "grammar") and message in error["message"]


@pytest.mark.parametrize(
    ("config", "text"),
    [
        ({"phrase_list": ["ab cd", "xyz"]}, "cd ab"),
        ({"phrase_list": ["ab", "[unk]"]}, "[unk] ab"),
        ({"phrase_list": []}, "[unk]"),
        ({"grammar": "ab cd"}, "[unk]"),
        ({"grammar": "ab cd\nCd ab."}, "Cd ab."),
    ],
)
def test_a_stream_is_held_to_its_words(server, config, text):
    with server.websocket() as websocket:
        assert texts_of(listen(websocket, pcm(SPEECH), **config)) == [text]


@pytest.mark.parametrize(
    "config", [{"grammar": ["ab"]}, {"grammar": "<ab"}, {"grammar": "ab", "phrase_list": ["ab"]}]
)
def test_a_bad_grammar_ends_a_stream(server, config):
    with server.websocket() as websocket:
        assert ask(websocket, json.dumps({"config": config}))["error"]["param"] == "grammar"
