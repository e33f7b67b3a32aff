"""The queue, fairness, clients that leave, and SIGTERM."""

import gc
import json
import os
import signal
import subprocess
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.serving import (
    BUNDLE,
    PATIENCE_SECONDS,
    Served,
    ask,
    encoded,
    error_code,
    form,
    pcm,
    reply_of,
    serving,
    wait_until,
    with_pauses,
)
from tests.support.tone_corpus import speak
from tfasr.config import ServeConfig
from tfasr.inference import Recognizer
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.serving import _capacity, _transcriptions
from tfasr.serving._errors import ClientGone
from tfasr.serving._long_reply import LongReply
from tfasr.serving._scheduler import Client, FairScheduler
from tfasr.serving._upload import Upload

SHORT = form(encoded(speak("bad")))
LONG_TEXTS = ["ab cd ab cd"] * 20
LONG = form(encoded(with_pauses(LONG_TEXTS)))


class HeldNetwork:
    """Lets each run of the network wait until the test allows it."""

    def __init__(self):
        self.runs = 0
        self.allowed = threading.Semaphore(0)


@pytest.fixture
def network(monkeypatch):
    held, encode = HeldNetwork(), LiteRtEngine.encode

    def encode_when_allowed(*arguments):
        held.runs += 1
        assert held.allowed.acquire(timeout=PATIENCE_SECONDS)
        return encode(*arguments)

    monkeypatch.setattr(LiteRtEngine, "encode", encode_when_allowed)
    return held


def text_of(connection):
    status, _, text = reply_of(connection)
    assert status == 200
    return json.loads(text)["text"]


def test_many_clients_each_get_their_own_words():
    texts = ["ab", "cd", "bad", "ab cd", "cd bad", "bad ab cd"] * 8
    with serving(Recognizer(BUNDLE, threads=2)) as server, ThreadPoolExecutor(16) as clients:
        replies = clients.map(server.post, [form(encoded(speak(text))) for text in texts])
        assert [json.loads(text)["text"] for _, _, text in replies] == texts


def test_a_short_request_passes_a_long_one(network):
    with serving() as server, server.begin_post(LONG) as long:
        wait_until(lambda: network.runs == 1)
        with server.begin_post(SHORT) as short:
            wait_until(lambda: server.metric("tfasr_waiting_pieces") == 1)
            network.allowed.release(2)
            assert text_of(short) == "bad"
        network.allowed.release(1000)
        assert text_of(long) == " ".join(LONG_TEXTS)


def test_one_long_request_uses_all_cores(network):
    with serving(Recognizer(BUNDLE, threads=3)) as server, server.begin_post(LONG) as long:
        wait_until(lambda: network.runs == 3)
        network.allowed.release(1000)
        assert text_of(long) == " ".join(LONG_TEXTS)


@pytest.mark.parametrize("fields", [{}, {"stream": "true"}])
def test_work_for_a_client_that_has_gone_is_dropped(network, fields):
    body = form(encoded(with_pauses(LONG_TEXTS)), **fields)
    with serving() as server:
        network.allowed.release(2)
        with server.begin_post(body):
            wait_until(lambda: network.runs == 3)
            with server.begin_post(SHORT), server.begin_post(SHORT, sent_bytes=1000):
                wait_until(lambda: server.metric("tfasr_waiting_pieces") == 1)
        wait_until(lambda: server.metric("tfasr_clients") == 1)
        network.allowed.release(1000)
        wait_until(lambda: server.metric("tfasr_requests_total", status="499") == 3)
        assert network.runs == 3 and server.metric("tfasr_upload_bytes") == 0


def test_the_audio_of_a_client_that_has_gone_is_freed_without_a_collection(network, monkeypatch):
    uploads, source = weakref.WeakSet(), Upload.source

    def remembered(upload):
        uploads.add(upload)
        return source(upload)

    monkeypatch.setattr(Upload, "source", remembered)
    gc.disable()
    try:
        with serving() as server:
            with server.begin_post(LONG):
                wait_until(lambda: network.runs == 1)
                assert len(uploads) == 1
                with server.begin_post(LONG):
                    wait_until(lambda: server.metric("tfasr_waiting_pieces") == 1)
                wait_until(lambda: len(uploads) == 1)
            network.allowed.release(1000)
    finally:
        gc.enable()


@pytest.fixture
def heartbeats(network, monkeypatch):
    """Holds the network until the server has sent three heartbeats, and lists their sizes."""
    sizes, send_heartbeat = [], LongReply.send_heartbeat

    async def counted(reply):
        send = reply._send

        async def measured(message):
            sizes.extend([len(message["body"])] if "body" in message else [])
            await send(message)

        with mock.patch.object(reply, "_send", measured):
            await send_heartbeat(reply)
        if len(sizes) == 3:
            network.allowed.release(1000)

    monkeypatch.setattr(_transcriptions, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(LongReply, "send_heartbeat", counted)
    return sizes


@pytest.mark.parametrize("kind", ["json", "verbose_json", "text", "srt", "vtt"])
def test_a_long_request_gets_heartbeats_and_then_the_usual_result(heartbeats, monkeypatch, kind):
    content = encoded(speak("ab cd"))
    with serving() as server:
        late = server.transcribe(content, response_format=kind)
        monkeypatch.setattr(_transcriptions, "HEARTBEAT_SECONDS", PATIENCE_SECONDS)
        assert late == server.transcribe(content, response_format=kind)
    assert len(heartbeats) >= 3 and all(heartbeats) and "ab cd" in str(late)


def test_a_stream_of_events_gets_heartbeats_before_its_first_words(heartbeats):
    with serving() as server, server.openai() as client:
        file = encoded(speak("ab cd"))
        delta, done = client.audio.transcriptions.create(model="m", file=file, stream=True)
    assert len(heartbeats) >= 3 and delta.delta == done.text == "ab cd"


def test_a_long_request_without_gzip_keeps_its_warnings(heartbeats):
    content = encoded(speak("ab"))
    with serving() as server:
        status, headers, text = server.post(form(content + content[:-2000]))
    assert status == 200 and "cut short" in headers["X-Tfasr-Warning"]
    assert text.startswith("\n\n\n") and json.loads(text)["text"].startswith("ab")


def test_damage_late_in_a_long_request_gets_its_status(network, heartbeats):
    samples = np.append(np.tile(with_pauses(LONG_TEXTS), 3), np.nan)
    with serving() as server:
        reply = server.post(form(encoded(samples, subtype="FLOAT")))
        network.allowed.release(1000)
    assert error_code(reply) == (400, "invalid_audio") and not heartbeats


def test_a_failure_after_the_heartbeats_is_no_empty_result(heartbeats, monkeypatch):
    monkeypatch.setattr(_transcriptions, "formatted", None)
    with serving() as server, pytest.raises(openai.APIConnectionError):
        server.transcribe(encoded(speak("ab cd")), response_format="text")


@pytest.mark.parametrize(("seconds_for_a_second", "streams"), [(0.2, 3), (5, 1), (0.0001, 128)])
def test_a_slower_model_takes_fewer_streams(monkeypatch, seconds_for_a_second, streams):
    recognizer, now = Recognizer(BUNDLE, threads=1), [0.0]
    kind = type(recognizer.listen())
    accept = kind.accept

    def slow_accept(listener, samples):
        now[0] += seconds_for_a_second * len(samples) / recognizer.sample_rate
        return accept(listener, samples)

    monkeypatch.setattr(kind, "accept", slow_accept)
    clock = types.SimpleNamespace(perf_counter=lambda: now[0], process_time=lambda: now[0])
    monkeypatch.setattr(_capacity, "time", clock)
    assert _capacity.streams_in_real_time(recognizer) == streams
    if streams == 1:
        with serving(recognizer, max_streams=ServeConfig().max_streams) as server:
            with server.websocket(), pytest.raises(InvalidStatus, match="429"):
                server.websocket("/v1/realtime").__enter__()
            wait_until(lambda: server.metric("tfasr_clients") == 0)


def test_a_live_stream_that_breaks_off_frees_its_place():
    with serving(max_streams=1) as server:
        with server.websocket() as websocket:
            ask(websocket, pcm(speak("ab")))
            with pytest.raises(InvalidStatus) as refused, server.websocket():
                pass
        response = refused.value.response
        assert response.status_code == 429 and response.headers["Retry-After"]
        wait_until(lambda: server.metric("tfasr_clients") == 0)


@pytest.mark.parametrize(
    "limits", [{"max_requests": 1}, {"max_upload_mb": 0.015, "max_queue_mb": 0.015}]
)
def test_a_full_queue_says_when_to_come_back(network, limits):
    with serving(**limits) as server, server.begin_post(SHORT) as first:
        wait_until(lambda: network.runs == 1)
        reply = server.post(SHORT)
        assert error_code(reply) == (429, "queue_full") and int(reply[1]["Retry-After"]) > 0
        network.allowed.release(2)
        assert text_of(first) == "bad" and server.post(SHORT)[0] == 200


def test_short_pieces_go_first_and_a_long_one_does_not_starve():
    scheduler, order = FairScheduler(1), []

    def take(name, seconds):
        with scheduler.slot(Client(), seconds):
            order.append(name)
            if name == "short" and len(order) < 15:  # Another one is always waiting.
                start("short", 1)

    def start(name, seconds):
        waiting = scheduler.waiting()
        threads.submit(take, name, seconds)
        wait_until(lambda: scheduler.waiting() > waiting)

    with ThreadPoolExecutor(4) as threads:
        with scheduler.slot(Client(), 0):
            start("long", 9.5)
            start("short", 1)
        wait_until(lambda: len(order) == 15)
    assert order.index("long") == 9


def test_the_scheduler_keeps_its_limit_and_loses_no_slot_when_clients_are_dropped():
    scheduler, running, most_running = FairScheduler(3), set(), [0]

    def work(seed):
        random, client = np.random.default_rng(seed), Client()
        threading.Timer(random.uniform(0, 0.05), scheduler.drop, [client]).start()
        with pytest.raises(ClientGone):
            while True:
                with scheduler.slot(client, random.uniform(0, 30)):
                    running.add(client)
                    most_running.append(len(running))
                    threading.Event().wait(0.001)
                    running.remove(client)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(work, range(60)))
    assert max(most_running) == 3
    with scheduler.slot(Client(), 1), scheduler.slot(Client(), 1), scheduler.slot(Client(), 1):
        assert scheduler.waiting() == 0


def test_sigterm_finishes_what_was_accepted():
    command = [sys.executable, "-c", "from tfasr.bin._serve import main; main()"]
    command += [f"--model={BUNDLE}", "--port=0", "--live_grace_seconds=2"]
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1", "TFASR_API_KEY": "a-key"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            start_up = [process.stderr.readline()]
            while not start_up[-1].startswith("Listening on http://127.0.0.1:"):
                start_up.append(process.stderr.readline())
                assert start_up[-1]
            assert "tensorflow" not in "".join(start_up)
            server = Served(start_up[-1].split()[-1])
            assert server.post(SHORT)[0] == 401
            check_stopping(server, process)
            assert process.wait(PATIENCE_SECONDS) == 0
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


def check_stopping(server, process):
    with (
        server.begin_post(LONG, sent_bytes=1000, Authorization="Bearer a-key") as upload,
        server.websocket("/?api_key=a-key") as ending,
        server.websocket("/?api_key=a-key") as endless,
    ):
        ask(endless, pcm(speak("ab cd")))
        process.send_signal(signal.SIGTERM)
        while not process.stderr.readline().startswith("Finishing"):
            assert process.poll() is None
        ask(ending, pcm(speak("bad")))
        assert ask(ending, '{"eof" : 1}')["text"] == "bad"
        with pytest.raises(ConnectionRefusedError):
            server.socket()
        assert json.loads(endless.recv())["text"] == "ab cd"
        assert json.loads(endless.recv())["error"]["code"] == "server_stopping"
        with pytest.raises(ConnectionClosed) as closed:
            endless.recv()
        assert closed.value.rcvd.code == 1012
        upload.sendall(LONG[1000:])
        assert text_of(upload) == " ".join(LONG_TEXTS)
