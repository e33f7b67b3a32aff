"""OpenAI's API for files and Vosk's protocol give the words of tfasr_transcribe."""

import json

import numpy as np
import openai
import pytest
import srt
import webvtt
from openai.types.audio import Transcription, TranscriptionVerbose
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed
from websockets.frames import Opcode
from websockets.uri import parse_uri

from tests.support.commands import run
from tests.support.serving import (
    BUNDLE,
    ask,
    encoded,
    error_code,
    form,
    listen,
    pcm,
    serving,
    texts_of,
    with_pauses,
)
from tests.support.tone_corpus import LEXICON, RATE, speak
from tfasr.config import DecodeConfig
from tfasr.inference import Recognizer
from tfasr.serving import _server
from tfasr.serving._hotwords import terms_of

TEXTS = ["ab cd", "bad", "cd bad ab"]
SPEECH = with_pauses(TEXTS)
LONG_SPEECH = np.tile(SPEECH, 5)


@pytest.fixture(scope="module")
def server():
    with serving(Recognizer(BUNDLE, threads=2)) as served:
        yield served


def transcribed(content, folder, format="json"):
    (folder / "a").write_bytes(content)
    printed = run("transcribe", f"--model={BUNDLE}", f"--format={format}", folder / "a").stdout
    return json.loads(printed) if format == "json" else printed


@pytest.mark.parametrize(
    ("rate", "format"), [(RATE, "WAV"), (44100, "FLAC"), (16000, "MP3"), (48000, "OGG")]
)
def test_a_file_gives_the_words_of_the_command(server, tmp_path, rate, format):
    content = encoded(with_pauses(TEXTS, rate), rate, format)
    result = server.transcribe(content, language="en", temperature=0.2)
    Transcription.model_validate(result.model_dump())
    assert result.text == transcribed(content, tmp_path)["text"] != ""
    assert result.usage.seconds == 10


@pytest.mark.parametrize("samples", [SPEECH, LONG_SPEECH], ids=["short", "long"])
def test_every_format_agrees_with_the_command(server, tmp_path, samples):
    content = encoded(samples)
    wanted = transcribed(content, tmp_path)
    assert wanted["text"].startswith(" ".join(TEXTS))
    assert server.transcribe(content, response_format="text") == wanted["text"] + "\n"
    subtitles = {kind: server.transcribe(content, response_format=kind) for kind in ("srt", "vtt")}
    assert subtitles == {kind: transcribed(content, tmp_path, kind) for kind in subtitles}
    assert next(srt.parse(subtitles["srt"])).content == TEXTS[0]
    assert webvtt.from_string(subtitles["vtt"])[0].text == TEXTS[0]

    result = server.transcribe(
        content, response_format="verbose_json", timestamp_granularities=["word", "segment"]
    )
    TranscriptionVerbose.model_validate(result.model_dump())
    assert result.duration == pytest.approx(len(samples) / RATE, abs=0.001)
    assert [word.model_dump() for word in result.words] == wanted["words"]
    assert [segment.text.strip() for segment in result.segments[:3]] == TEXTS
    assert "".join(segment.text for segment in result.segments).strip() == result.text
    assert result.segments[0].end == wanted["words"][1]["end"]


def test_only_segments_come_by_default_and_silence_has_none(server):
    result = server.transcribe(encoded(SPEECH), response_format="verbose_json", language="de")
    assert result.words is None and len(result.segments) == 3 and result.language == "de"
    result = server.transcribe(encoded(np.zeros(0)), response_format="verbose_json")
    assert (result.text, result.segments, result.duration) == ("", [], 0)


def test_a_language_is_reported_and_one_that_the_model_lacks_is_refused():
    recognizer, content = Recognizer(BUNDLE, threads=1), encoded(speak("ab cd"))
    recognizer.languages = ("de", "fr")
    with serving(recognizer) as server:
        assert server.transcribe(content, response_format="verbose_json").language in ("de", "fr")
        for code in ("de", "fr"):
            for hint in ({"language": f"{code}-CH"}, {"languages": [code]}):
                assert [each.code for each in server.transcribe(content, **hint).languages] == [
                    code
                ]
        with pytest.raises(openai.BadRequestError, match="only de, fr") as raised:
            server.transcribe(content, language="zh")
    assert raised.value.param == "language"


def test_the_two_sides_of_a_call_are_recognised_apart(server, tmp_path):
    left = with_pauses(["bad", "bad"], pause_seconds=3)
    right = np.roll(np.resize(with_pauses(["ab", "cd"], pause_seconds=3), len(left)), 2 * RATE)
    content = encoded(np.stack([left, right], axis=1))
    result = server.transcribe(
        content, response_format="verbose_json", timestamp_granularities=["word"]
    )
    assert [word.model_dump() for word in result.words] == transcribed(content, tmp_path)["words"]
    assert {word.channel for word in result.words} == {0, 1}
    segments = server.transcribe(content, response_format="verbose_json").segments
    assert [segment.channel for segment in segments] == [0, 1, 0, 1]
    assert server.transcribe(content, response_format="text").startswith("[channel 0] bad [")


@pytest.mark.parametrize(("samples", "count"), [(LONG_SPEECH, 15), (np.zeros(0), 1)])
def test_a_streamed_reply_has_a_delta_for_each_segment(server, samples, count):
    content = encoded(samples)
    with server.openai() as client:
        *deltas, done = client.audio.transcriptions.create(model="m", file=content, stream=True)
    assert [event.type for event in deltas] == ["transcript.text.delta"] * count
    assert done.type == "transcript.text.done"
    assert "".join(event.delta for event in deltas) == done.text == server.transcribe(content).text


def test_a_format_with_times_ignores_stream_as_whisper_does(server):
    content = encoded(SPEECH)
    for kind in ("verbose_json", "srt"):
        streamed = server.post(form(content, response_format=kind, stream="true"))
        assert streamed[0] == 200
        assert streamed[2] == server.post(form(content, response_format=kind))[2]


def test_logprobs_spell_the_text_and_give_the_words_confidences(server):
    content = encoded(LONG_SPEECH)
    assert server.transcribe(content).logprobs is None
    result = server.transcribe(content, include=["logprobs"])
    Transcription.model_validate(result.model_dump())
    assert "".join(entry.token for entry in result.logprobs) == result.text
    assert b"".join(bytes(map(int, each.bytes)) for each in result.logprobs) == result.text.encode()
    confidences = [word.confidence for word in Recognizer(BUNDLE).recognize(content).words]
    found = np.exp([entry.logprob for entry in result.logprobs])
    np.testing.assert_allclose(found, confidences, atol=0.002)
    with server.openai() as client:
        *deltas, done = client.audio.transcriptions.create(
            model="m", file=content, stream=True, include=["logprobs"]
        )
    tokens = [entry.token for delta in deltas for entry in delta.logprobs]
    assert tokens == [entry.token for entry in done.logprobs] and "".join(tokens) == result.text


def test_a_streamed_reply_reports_early_and_late_damage(server):
    with pytest.raises(openai.BadRequestError):
        server.transcribe(b"not audio", stream=True)
    samples = np.append(np.tile(SPEECH, 20), np.nan)
    texts = []
    with server.openai() as client, pytest.raises(openai.APIError, match="NaN"):
        content = encoded(samples, subtype="FLOAT")
        for event in client.audio.transcriptions.create(model="m", file=content, stream=True):
            texts.append(event.delta.strip())
    assert texts[:3] == TEXTS


def test_damage_that_is_read_past_is_reported_in_a_header(server):
    content = encoded(speak("ab"))
    status, headers, _ = server.post(form(content + content[:-2000]))
    assert status == 200 and "cut short" in headers["X-Tfasr-Warning"]


def test_models_health_and_metrics(server):
    with server.openai() as client:
        assert [model.id for model in client.models.list()] == ["tfasr"]
        assert client.models.retrieve("whisper-1").id == "whisper-1"
    assert server.request("GET", "/health")[0] == 200
    assert error_code(server.request("GET", "/docs")) == (404, "unknown_url")
    assert error_code(server.request("GET", "/v1/audio/transcriptions")) == (405, "unknown_url")
    before = server.metric("tfasr_audio_seconds_total", protocol="file")
    server.transcribe(encoded(SPEECH))
    after = server.metric("tfasr_audio_seconds_total", protocol="file")
    assert after - before == pytest.approx(len(SPEECH) / RATE)


@pytest.mark.parametrize(
    ("options", "param"),
    [
        ({"response_format": "diarized_json"}, "response_format"),
        ({"timestamp_granularities": ["letter"]}, "timestamp_granularities"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities"),
        ({"extra_body": {"stream": "maybe"}}, "stream"),
        ({"prompt": ", ".join(f"w{n}" for n in range(1001))}, "prompt"),
        ({"extra_body": {"keywords": ["a" * 201]}}, "keywords"),
        ({"extra_body": {"keywords": ["a " * 31]}}, "keywords"),
    ],
)
def test_a_wrong_field_is_named(server, options, param):
    with pytest.raises(openai.BadRequestError) as raised:
        server.transcribe(encoded(speak("ab")), **options)
    assert (raised.value.param, raised.value.type) == (param, "invalid_request_error")


def test_a_clients_hotwords_serve_it_alone_and_beside_the_servers_own(monkeypatch):
    monkeypatch.setitem(LEXICON, "dab", "D A B")
    monkeypatch.setitem(LEXICON, "cab", "C A B")
    samples = speak("dab cab cd")
    config = DecodeConfig(search="graph", head="text")
    with serving(Recognizer(BUNDLE, config=config, hotwords=["cab"], threads=1)) as server:
        for options in (
            {"prompt": "dab"},
            {"prompt": "This recording is about Dab, and it is short."},
            {"extra_body": {"keywords": ["dab"]}},
        ):
            assert server.transcribe(encoded(samples), **options).text == "dab cab cd"
        plain = server.transcribe(encoded(samples)).text
        assert "cab" in plain and "dab" not in plain
        assert server.transcribe(encoded(samples), prompt="We dab at it again.").text == plain
        with server.websocket() as websocket:
            replies = listen(websocket, pcm(samples), hotwords=["dab"])
        assert texts_of(replies) == ["dab cab cd"]


@pytest.mark.parametrize(
    ("prompt", "terms"),
    [
        ("", []),
        ("kubernetes", ["kubernetes"]),
        ("ZyntriQix, Digique Plus; istio\nenvoy", ["ZyntriQix", "Digique Plus", "istio", "envoy"]),
        ("Glossary: Aimee, Dr. Shawn, and barbecue.", ["Aimee", "Dr. Shawn", "barbecue"]),
        ("Names:\nAnna\nBob\nDrugs: warfarin", ["Anna", "Bob", "warfarin"]),
        ("This is a talk. istio, envoy", ["istio", "envoy"]),
        ("aspirin, insulin glargine, warfarin.", ["aspirin", "insulin glargine", "warfarin"]),
        ("Hello, welcome to my lecture.", []),
        ("Yes, I know. Thank you.", []),
        ("Umm, let me think like, hmm... Okay, here's what I'm, like, thinking.", []),
        ("Well, yes, I think so.", []),
        ("OpenAI makes GPT-3, as Anna's talk in Oslo says.", ["OpenAI", "GPT-3", "Anna", "Oslo"]),
        ("so then we went on to the next one", []),
        ("AND SO WE WENT ON TO THE NEXT ONE", []),
        ("北京、清华大学", ["北京", "清华大学"]),
        ("以下是普通话的句子。", []),
    ],
)
def test_a_prompt_gives_its_lists_and_its_names(prompt, terms):
    assert terms_of(prompt) == terms


def test_any_prompt_gives_terms_that_stand_in_it():
    random = np.random.default_rng(0)
    pieces = [*",;:.?\n '、。", ", ", ". ", ": ", "and ", "Anna", "the", "Dr.", "北京", "3"]
    for _ in range(500):
        prompt = "".join(random.choice(pieces, random.integers(15)))
        assert all(term and term in prompt for term in terms_of(prompt)), prompt


@pytest.mark.parametrize("message_bytes", [321, 3200, 1_000_000])
def test_live_audio_gives_the_words_and_times_of_a_listener(server, tmp_path, message_bytes):
    with server.websocket() as websocket:
        replies = listen(websocket, pcm(SPEECH), message_bytes)
        with pytest.raises(ConnectionClosed) as closed:
            websocket.recv()
    assert closed.value.rcvd.code == 1000
    assert all(("partial" in reply) != ("text" in reply) for reply in replies)
    words = [word for reply in replies for word in reply.get("result", [])]
    wanted = transcribed(encoded(SPEECH), tmp_path)
    assert " ".join(texts_of(replies)) == wanted["text"]
    for word, other in zip(words, wanted["words"], strict=True):
        assert word.keys() == {"word", "start", "end", "conf"} and word["word"] == other["word"]
        assert word["start"] == pytest.approx(other["start"], abs=0.05)


def test_a_model_that_is_not_causal_gives_partial_results(server):
    with server.websocket() as websocket:
        assert ask(websocket, pcm(speak("bad ab cd"))) == {"partial": "bad ab cd"}


def test_a_causal_model_gives_partial_results_and_the_words_of_the_file(trained):
    recognizer = Recognizer(trained, threads=1)
    with serving(recognizer) as server, server.websocket() as websocket:
        replies = listen(websocket, pcm(SPEECH))
        assert server.transcribe(encoded(SPEECH)).text == recognizer.transcribe(SPEECH)
    assert " ".join(texts_of(replies)) == recognizer.transcribe(SPEECH)
    assert len(texts_of(replies)) == len(TEXTS) and {"partial": "ab"} in replies


@pytest.mark.parametrize("rate", [11025, 48000.0])
def test_live_audio_may_have_any_rate(server, rate):
    with server.websocket() as websocket:
        content = pcm(with_pauses(TEXTS, int(rate)))
        replies = listen(websocket, content, 16000, sample_rate=rate, words=0, model="/etc")
    assert texts_of(replies) == TEXTS and not any("result" in reply for reply in replies)


@pytest.mark.parametrize(
    ("rate", "subtype"),
    [(16000, "PCM_16"), (RATE, "ULAW"), (16000, "FLOAT"), (44100, "PCM_24"), (96000, "PCM_16")],
)
def test_a_wav_header_states_the_rate_and_the_encoding_of_a_stream(server, rate, subtype):
    content = encoded(with_pauses(TEXTS, rate), rate, subtype=subtype)
    with server.websocket() as websocket:
        assert texts_of(listen(websocket, content, 16000)) == TEXTS


def test_a_muted_speaker_gets_pings(monkeypatch):
    monkeypatch.setattr(_server, "_PING_SECONDS", 0.05)
    client = ClientProtocol(parse_uri("ws://localhost/"))
    client.send_request(client.connect())
    with serving() as server, server.socket() as connection:
        connection.sendall(b"".join(client.data_to_send()))
        events = []
        while len(events) < 4:  # No ping is answered, as when the pong waits behind audio.
            client.receive_data(connection.recv(1000))
            events += client.events_received()
    assert {frame.opcode for frame in events[1:]} == {Opcode.PING}


def test_reset_and_new_settings_lose_no_audio_and_keep_the_times(server):
    first, second = speak("ab cd", rate=16000), speak("bad")
    with server.websocket() as websocket:
        assert ask(websocket, '{"reset" : 1}') == {"text": ""}
        websocket.send('{"config" : {"sample_rate" : 16000}}')
        ask(websocket, pcm(first))
        assert ask(websocket, '{"reset" : 1}')["text"] == "ab cd"
        ask(websocket, pcm(first))
        replies = listen(websocket, pcm(second), sample_rate=RATE)
    assert texts_of(replies) == ["ab cd", "bad"]
    start = replies[-1]["result"][0]["start"] - 2 * len(first) / 16000
    assert start == pytest.approx(Recognizer(BUNDLE).recognize(second).words[0].start, abs=0.05)


def test_alternatives_have_the_form_of_vosks(server):
    with server.websocket() as websocket:
        *_, last = listen(websocket, pcm(speak("ab cd")), max_alternatives=10**6)
    best, *others = last["alternatives"]
    assert best["text"] == "ab cd" and len(best["result"]) == 2
    assert all(other["confidence"] <= best["confidence"] for other in others)


@pytest.mark.parametrize(
    "message",
    [
        "hello",
        "[" * 100_000,
        '{"config": 3}',
        '{"config": {"sample_rate": 0}}',
        '{"config": {"sample_rate": "fast"}}',
        '{"config": {"max_alternatives": NaN}}',
        '{"config": {"phrase_list": "/etc/passwd"}}',
        json.dumps({"config": {"hotwords": [f"w{n}" for n in range(1001)]}}),
        encoded(np.zeros((10, 2))),
        encoded(SPEECH, format="MP3"),
    ],
    ids=lambda message: repr(message[:40]),
)
def test_a_wrong_message_ends_the_stream_with_its_reason(server, message):
    with server.websocket() as websocket:
        assert ask(websocket, message)["error"]["code"] == "invalid_value"
        with pytest.raises(ConnectionClosed) as closed:
            websocket.recv()
    assert closed.value.rcvd.code == 1008
