"""`/v1/realtime`, through the Realtime client of the openai package."""

import base64
import contextlib
import io
import json

import numpy as np
import pydantic
import pytest
import soundfile
from openai.types.realtime import RealtimeServerEvent
from websockets.exceptions import ConnectionClosed

from tests.support.serving import BUNDLE, ask, encoded, pcm, serving, with_pauses
from tests.support.tone_corpus import LEXICON, speak
from tfasr.config import DecodeConfig
from tfasr.inference import Recognizer

RATE = 24000
TEXTS = ["ab cd", "bad", "cd bad ab"]
COMPLETED = "conversation.item.input_audio_transcription.completed"
DELTA = "conversation.item.input_audio_transcription.delta"
PUBLISHED_EVENTS = pydantic.TypeAdapter(RealtimeServerEvent)


@pytest.fixture(scope="module")
def server():
    with serving() as served:
        yield served


class Call:
    """A session whose every event is checked against OpenAI's published types."""

    def __init__(self, connection):
        self.connection = connection
        self.created = self.receive()

    def receive(self):
        return PUBLISHED_EVENTS.validate_json(self.connection.recv_bytes())

    def configure(self, **audio_input):
        self.connection.session.update(
            session={"type": "transcription", "audio": {"input": audio_input}}
        )
        return self.receive()

    def append(self, content, message_bytes=2400):
        for start in range(0, len(content), message_bytes):
            audio = base64.b64encode(content[start : start + message_bytes]).decode()
            self.connection.input_audio_buffer.append(audio=audio)

    def events(self):
        """All events so far. An empty update marks their end, since events come in order."""
        self.connection.session.update(session={"type": "transcription"})
        events = [self.receive()]
        while events[-1].type != "session.updated":
            events.append(self.receive())
        return events[:-1]

    def commit(self):
        self.connection.input_audio_buffer.commit()
        return self.events()


@contextlib.contextmanager
def calling(server):
    address = server.url.replace("http", "ws") + "/v1"
    with (
        server.openai().with_options(websocket_base_url=address) as client,
        client.realtime.connect(
            extra_query={"intent": "transcription"}, websocket_connection_options={"proxy": None}
        ) as connection,
    ):
        yield Call(connection)


def of_type(events, kind):
    return [event for event in events if event.type.endswith(kind)]


def transcripts(events):
    return [event.transcript for event in of_type(events, COMPLETED)]


@pytest.mark.parametrize("message_bytes", [961, 700_000])
def test_the_server_finds_the_turns(server, message_bytes):
    samples = with_pauses(TEXTS, RATE)
    with calling(server) as call:
        assert call.created.type == "session.created"
        assert call.created.session.audio.input.turn_detection.type == "server_vad"
        call.append(pcm(samples), message_bytes)
        events = call.events()
    assert transcripts(events) == TEXTS
    assert len({event.event_id for event in events}) == len(events)

    items = [event.item_id for event in of_type(events, COMPLETED)]
    assert [event.previous_item_id for event in of_type(events, "committed")] == [None, *items[:-1]]
    assert [event.item.id for event in of_type(events, "item.added")] == items
    words = iter(Recognizer(BUNDLE).recognize(samples, sample_rate=RATE).words)
    for item, text in zip(items, TEXTS, strict=True):
        own = [event for event in events if getattr(event, "item_id", None) == item]
        started, stopped, committed, completed = (event for event in own if event.type != DELTA)
        assert (own[0], own[-1]) == (started, completed) and committed.type.endswith("committed")
        assert "".join(event.delta for event in of_type(own, DELTA)) == text
        spoken = [next(words) for _ in text.split()]
        assert -2 < started.audio_start_ms / 1000 - spoken[0].start <= 0.05
        assert -0.05 <= stopped.audio_end_ms / 1000 - spoken[-1].end < 1


def test_a_turn_that_the_client_commits_may_hold_pauses(server):
    samples = with_pauses(TEXTS, RATE)
    with calling(server) as call:
        assert call.configure(turn_detection=None).session.audio.input.turn_detection is None
        call.append(pcm(samples))
        early = call.events()
        assert {event.type for event in early} == {DELTA}
        events = early + call.commit()
        assert transcripts(events) == [" ".join(TEXTS)]
        assert "".join(event.delta for event in of_type(events, DELTA)) == " ".join(TEXTS)
        assert events[-1].usage.seconds == pytest.approx(len(samples) / RATE, abs=0.001)
        call.append(pcm(np.zeros(RATE)))
        assert transcripts(call.commit()) == [""]
        call.append(pcm(speak("bad", rate=RATE)))
        assert transcripts(call.commit()) == ["bad"]


def test_deltas_come_while_the_speech_goes_on():
    recognizer = Recognizer(BUNDLE, config=DecodeConfig(search="greedy"), threads=1)
    with serving(recognizer) as server, calling(server) as call:
        call.configure(turn_detection={"type": "server_vad", "silence_duration_ms": 3000})
        call.append(pcm(speak("ab cd bad " * 12, rate=RATE)), 24000)
        early = call.events()
        events = early + call.commit()
    assert of_type(early, DELTA) and not transcripts(early)
    assert ["".join(event.delta for event in of_type(events, DELTA))] == transcripts(events)


@pytest.mark.parametrize(("silence_ms", "turns"), [(500, TEXTS), (4000, [" ".join(TEXTS)])])
def test_the_client_chooses_the_silence_that_ends_a_turn(server, silence_ms, turns):
    with calling(server) as call:
        call.configure(turn_detection={"type": "server_vad", "silence_duration_ms": silence_ms})
        call.append(pcm(with_pauses(TEXTS, RATE)), 24000)
        assert list(filter(None, transcripts(call.commit()))) == turns


def test_the_language_of_a_session_is_that_of_its_transcripts(server):
    with calling(server) as call:
        call.configure(transcription={"language": "de"})
        call.append(pcm(speak("ab cd", rate=RATE)))
        assert [language.code for language in call.commit()[-1].languages] == ["de"]


def test_a_commit_ends_a_turn_that_the_server_has_begun(server):
    with calling(server) as call:
        call.append(pcm(speak("ab cd", rate=RATE)))
        events = call.commit()
    assert transcripts(events) == ["ab cd"]
    assert len(of_type(events, "speech_started")) == len(of_type(events, "speech_stopped"))


@pytest.mark.parametrize(("kind", "subtype"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_telephone_audio_is_read_by_its_law(server, kind, subtype):
    file = io.BytesIO()
    soundfile.write(file, with_pauses(TEXTS, 8000), 8000, subtype, format="RAW")
    with calling(server) as call:
        call.configure(format={"type": kind})
        call.append(file.getvalue(), 160)
        assert transcripts(call.events()) == TEXTS
        call.configure(format={"type": "audio/pcm"})
        call.append(pcm(with_pauses(["bad"], RATE)))
        assert transcripts(call.events()) == ["bad"]


def test_clearing_forgets_the_audio(server):
    with calling(server) as call:
        call.configure(turn_detection=None)
        call.append(pcm(with_pauses(["ab cd"], RATE)) + pcm(speak("cd", rate=RATE)))
        call.connection.input_audio_buffer.clear()
        *_, cleared, error = call.commit()
        assert cleared.type == "input_audio_buffer.cleared"
        assert error.error.code == "input_audio_buffer_commit_empty"
        call.append(pcm(speak("bad", rate=RATE)))
        assert transcripts(call.commit()) == ["bad"]


def test_an_update_keeps_the_fields_that_it_leaves_out(server):
    with calling(server) as call:
        call.configure(transcription={"prompt": "dab"}, turn_detection={"type": "semantic_vad"})
        chosen = call.configure(transcription={"model": "gpt-transcribe"}).session.audio.input
        assert (chosen.transcription.prompt, chosen.turn_detection.type) == ("dab", "semantic_vad")
        # LiveKit commits for this model, and does not mention turn detection.
        updated = call.configure(transcription={"model": "gpt-live-transcribe"})
        assert updated.session.audio.input.turn_detection is None


def test_keywords_are_hotwords_and_logprobs_spell_the_transcript(monkeypatch):
    monkeypatch.setitem(LEXICON, "dab", "D A B")
    content = pcm(with_pauses(["dab cd"], RATE))
    recognizer = Recognizer(BUNDLE, config=DecodeConfig(search="graph", head="text"), threads=1)
    with serving(recognizer) as server, calling(server) as call:
        call.append(content)
        assert "dab" not in " ".join(transcripts(call.events()))
        include = ["item.input_audio_transcription.logprobs"]
        call.connection.session.update(session={"type": "transcription", "include": include})
        call.receive()
        call.configure(transcription={"keywords": ["dab"]})
        call.append(content)
        (completed,) = of_type(call.events(), COMPLETED)
    assert [entry.token for entry in completed.logprobs] == ["dab", " cd"]


def update_of(**audio_input):
    return {"type": "session.update", "session": {"audio": {"input": audio_input}}}


@pytest.mark.parametrize(
    ("event", "param"),
    [
        ({"type": "response.create"}, "type"),
        ({"type": ["session.update"]}, "type"),
        ({"type": "input_audio_buffer.append"}, "audio"),
        ({"type": "input_audio_buffer.append", "audio": "not Base64!"}, "audio"),
        ({"type": "session.update"}, "session"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "session.type"),
        (update_of(format={"type": "audio/opus"}), "session.audio.input.format.type"),
        (update_of(transcription={"language": "Klingon"}), "language"),
        (update_of(format={"rate": 1}), "session.audio.input.format.rate"),
        (update_of(transcription={"prompt": "\ud800"}), "session.audio.input.transcription.prompt"),
        (update_of(format={"rate": 8000}, transcription={"keywords": ["a" * 201]}), "keywords"),
    ],
)
def test_a_wrong_event_is_named_and_the_session_goes_on(server, event, param):
    with calling(server) as call:
        call.connection.send_raw(json.dumps({**event, "event_id": "mine"}))
        error = call.receive().error
        assert (error.param, error.event_id, error.type) == (param, "mine", "invalid_request_error")
        call.append(pcm(speak("bad", rate=RATE)))
        assert transcripts(call.commit()) == ["bad"]


@pytest.mark.parametrize("message", ["hello", "[" * 100_000, b"\xff\x00", "[]"], ids=len)
def test_a_message_that_is_no_event_gets_an_error(server, message):
    with server.websocket("/v1/realtime") as websocket:
        websocket.recv()
        assert ask(websocket, message)["error"]["code"] == "invalid_event"


def test_a_wav_file_is_read_and_a_compressed_one_ends_the_session(server):
    with calling(server) as call:
        call.append(encoded(speak("ab cd", rate=16000), 16000))
        assert transcripts(call.commit()) == ["ab cd"]
        call.append(encoded(speak("ab cd"), format="FLAC"), 100_000)
        assert "/v1/audio/transcriptions" in call.receive().error.message
        with pytest.raises(ConnectionClosed):
            call.receive()


@pytest.mark.parametrize(
    ("limit", "code"),
    [({"live_idle_seconds": 1}, "idle_timeout"), ({"max_seconds": 0.5}, "audio_too_long")],
)
def test_a_session_past_a_limit_gets_its_last_transcript(limit, code):
    with serving(**limit) as server, calling(server) as call:
        call.configure(turn_detection=None)
        call.append(pcm(speak("ab cd", rate=RATE)), 100_000)
        events = [call.receive()]
        while events[-1].type != "error":
            events.append(call.receive())
    assert transcripts(events) == ["ab cd"] and events[-1].error.code == code
