"""The queue, fairness, clients that leave, and SIGTERM."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.serving import (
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
from tests.support import speak
from tfasr.inference import Recognizer
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.serving._errors import ClientGone
from tfasr.serving._turns import Client, Turns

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
    turns, order = Turns(1), []

    def take(name, seconds):
        with turns.take(Client(), seconds):
            order.append(name)
            if name == "short" and len(order) < 15:  # Another one is always waiting.
                start("short", 1)

    def start(name, seconds):
        waiting = turns.waiting()
        threads.submit(take, name, seconds)
        wait_until(lambda: turns.waiting() > waiting)

    with ThreadPoolExecutor(4) as threads:
        with turns.take(Client(), 0):
            start("long", 9.5)
            start("short", 1)
        wait_until(lambda: len(order) == 15)
    assert order.index("long") == 9


def test_turns_keep_their_limit_and_lose_no_place_when_clients_are_dropped():
    turns, running, most_running = Turns(3), set(), [0]

    def work(seed):
        random, client = np.random.default_rng(seed), Client()
        threading.Timer(random.uniform(0, 0.05), turns.drop, [client]).start()
        with pytest.raises(ClientGone):
            while True:
                with turns.take(client, random.uniform(0, 30)):
                    running.add(client)
                    most_running.append(len(running))
                    threading.Event().wait(0.001)
                    running.remove(client)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(work, range(60)))
    assert max(most_running) == 3
    with turns.take(Client(), 1), turns.take(Client(), 1), turns.take(Client(), 1):
        assert turns.waiting() == 0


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
