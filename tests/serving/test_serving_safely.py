"""Who may call the server, what an upload can make it do, and what it gives away."""

import base64
import contextlib
import gc
import gzip
import http.client
import json
import logging
import socket
import tempfile
import time
import tracemalloc
import types

import numpy as np
import openai
import pytest
from websockets.client import ClientProtocol
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.uri import parse_uri

from tests.support.commands import run
from tests.support.serving import (
    BUNDLE,
    FORM_TYPE,
    PATH,
    PATIENCE_SECONDS,
    ask,
    encoded,
    error_code,
    form,
    listen,
    pcm,
    reply_of,
    serving,
    texts_of,
    wait_until,
)
from tests.support.tone_corpus import RATE, speak
from tfasr.audio.reading import read_blocks
from tfasr.inference.litert_engine import LiteRtEngine
from tfasr.serving import _connections, _upload
from tfasr.serving._errors import ClientGone

KEY = "a-key-for-tests"
PAGE = "https://app.example"
WAV = encoded(speak("ab cd"))


@pytest.fixture(scope="module")
def server():
    with serving(max_upload_mb=3, max_seconds=100, allowed_origins=(PAGE,)) as served:
        yield served


def handshake_status(server, path="/", **options):
    try:
        with server.websocket(path, **options):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--host=0.0.0.0", "needs an API key"),
        ("--host=::", "needs an API key"),
        ("--allowed_origins=*", "no path or wildcard"),
        ("--max_upload_mb=2000", "max_queue_mb must be at least"),
        ("--api_key_file=/dev/null", "must hold one line"),
    ],
)
def test_an_unsafe_start_is_refused(monkeypatch, flag, message):
    monkeypatch.setenv("TFASR_API_KEY", "")
    assert message in run("serve", f"--model={BUNDLE}", "--port=0", flag, status=1).stderr


def test_the_key_of_a_file_wins_over_that_of_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("TFASR_API_KEY", "another-key")
    (tmp_path / "key").write_text("two words\n")
    arguments = f"--model={BUNDLE}", "--port=0", f"--api_key_file={tmp_path}/key"
    message = run("serve", *arguments, status=1).stderr
    assert "without spaces" in message and "two words" not in message


def test_a_port_that_is_taken_is_named(server):
    port = server.address[1]
    assert f"port {port}" in run("serve", f"--model={BUNDLE}", f"--port={port}", status=1).stderr


def test_the_key_is_checked_on_all_protocols():
    with serving(api_key=KEY) as server:
        assert server.transcribe(WAV).text == "ab cd"
        with server.openai(KEY[:-1]) as client, pytest.raises(openai.AuthenticationError):
            client.audio.transcriptions.create(model="m", file=WAV)
        for path in ("/v1/models", "/metrics", f"/metrics?api_key={KEY}", "/health/../metrics"):
            assert error_code(server.request("GET", path)) == (401, "invalid_api_key")
        for value in ("Bearer", "Bearer \xe9", "Basic \xe9", "Basic /w==", KEY):
            assert server.request("GET", "/metrics", headers={"Authorization": value})[0] == 401
        assert server.request("GET", "/health", headers={"Host": "asr.example"})[0] == 200

        for path in ("/", "/health", "/?api_key=wrong", "/v1/realtime"):
            assert handshake_status(server, path) == 401
        assert handshake_status(server, f"/?api_key={KEY}") == 101
        for value in (f"Bearer {KEY}", f"Basic {base64.b64encode(f'x:{KEY}'.encode()).decode()}"):
            assert handshake_status(server, additional_headers={"Authorization": value}) == 101

        as_in_a_browser = ["realtime", f"openai-insecure-api-key.{KEY}"]
        with server.websocket("/v1/realtime", subprotocols=as_in_a_browser) as websocket:
            assert websocket.subprotocol == "realtime"
        wrong_key = ["realtime", "openai-insecure-api-key.wrong"]
        assert handshake_status(server, "/v1/realtime", subprotocols=wrong_key) == 401


@pytest.mark.parametrize("path", ["/asr/en", "/v1/listen", "/v1/realtime/translations"])
def test_a_websocket_of_another_protocol_is_not_found(server, path):
    assert handshake_status(server, path) == 404


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://localhost:1", ""])
def test_a_page_of_another_origin_is_refused(server, origin):
    reply = server.post(form(WAV), Origin=origin)
    assert error_code(reply) == (403, "origin_not_allowed")
    assert "Access-Control-Allow-Origin" not in reply[1]
    assert handshake_status(server, origin=origin) == 403
    assert handshake_status(server, "/v1/realtime", origin=origin) == 403


def test_a_page_that_is_opened_as_a_file_can_be_allowed():
    with serving(allowed_origins=("null",)) as server:
        status, headers, _ = server.post(form(WAV), Origin="null")
        assert (status, headers["Access-Control-Allow-Origin"]) == (200, "null")
        assert handshake_status(server, origin="null") == 101
        assert handshake_status(server, origin=PAGE) == 403


def test_an_allowed_page_and_a_library_that_names_the_server_are_served(server):
    asking = {"Origin": PAGE, "Access-Control-Request-Method": "POST"}
    for status, headers, _ in (
        server.request("OPTIONS", PATH, headers=asking),
        server.post(form(WAV), Origin=PAGE),
    ):
        assert (status, headers["Access-Control-Allow-Origin"]) == (200, PAGE)
    assert handshake_status(server, origin=PAGE) == 101
    assert handshake_status(server, origin=server.url) == 101


@pytest.mark.parametrize("host", ["rebound.example:8000", "127.0.0.1.example", "[::1", ""])
def test_a_page_whose_name_points_at_the_server_is_refused(server, host):
    reply = server.post(form(WAV), Host=host, Origin=f"http://{host}")
    assert error_code(reply) == (403, "host_not_allowed")
    for own in ("LocalHost:8000", "[::1]:8000"):
        assert server.post(form(WAV), Host=own)[0] == 200


def test_an_upload_names_no_file_url_or_command(server, tmp_path):
    (tmp_path / "a.wav").write_bytes(WAV)
    with socket.create_server(("127.0.0.1", 0)) as bait:
        url = f"http://127.0.0.1:{bait.getsockname()[1]}/a.wav"
        for text in (
            f"{tmp_path}/a.wav",
            url,
            f"touch {tmp_path}/ran |",
            f"ffconcat version 1.0\nfile '{tmp_path}/a.wav'\n",
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
        ):
            assert error_code(server.post(form(text.encode()))) == (400, "invalid_audio")
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()
    assert not (tmp_path / "ran").exists()
    with pytest.raises(openai.BadRequestError) as raised:
        server.transcribe((f"{tmp_path}/a.wav", b"no audio"))
    assert str(tmp_path) not in str(raised.value)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (form(b""), (400, "invalid_value")),
        (form(WAV)[:-20], (400, "invalid_value")),
        (form(WAV)[:-4] + b"\r\n" + form(WAV).partition(b"\r\n")[2], (400, "invalid_value")),
        (b"no form", (400, "invalid_value")),
        (b"--BOUNDARY\r\nX: " + b"x" * 100_000, (400, "invalid_value")),
        (form(WAV, **{f"f{n}": "" for n in range(1200)}), (400, "invalid_value")),
        (form(WAV, prompt="a" * 300_000), (413, "fields_too_large")),
        (form(WAV[:-2000]), (400, "invalid_audio")),
        (form(encoded(np.zeros((100, 9)))), (400, "invalid_audio")),
        (form(encoded(np.zeros(100), 500_000)), (400, "invalid_audio")),
        (form(encoded(np.full(9000, 1e38), subtype="FLOAT")), (400, "invalid_audio")),
        (form(encoded(np.zeros(101 * RATE), format="FLAC")), (413, "audio_too_long")),
        (form(encoded(np.zeros(60 * RATE), format="FLAC") * 2), (413, "audio_too_long")),
        (form(bytes(4_000_000)), (413, "upload_too_large")),
    ],
    ids=lambda value: str(len(value)) if isinstance(value, bytes) else value[1],
)
def test_a_bad_upload_gets_its_reason(server, body, wanted):
    assert error_code(server.post(body)) == wanted


def test_bodies_that_are_no_plain_form_are_refused(server):
    packed = server.post(gzip.compress(form(WAV)), **{"Content-Encoding": "gzip"})
    assert error_code(packed) == (415, "unsupported_encoding")
    assert error_code(server.request("POST", PATH, WAV)) == (400, "invalid_value")


def test_changed_bytes_never_fail_the_server(server):
    random = np.random.default_rng(0)
    for format in ("WAV", "FLAC", "OGG", "MP3"):
        whole = np.frombuffer(form(encoded(speak("ab"), format=format)), np.uint8)
        for _ in range(10):
            body = whole.copy()
            body[random.integers(0, 300, 3)] = random.integers(0, 256, 3)
            assert server.post(body.tobytes())[0] in (200, 400, 413)


def test_a_compressed_file_that_is_too_long_is_refused_before_it_is_recognised(server, monkeypatch):
    monkeypatch.setattr(LiteRtEngine, "encode", None)
    content = encoded(np.tile(speak("ab cd"), 60), format="FLAC") * 2
    assert error_code(server.post(form(content))) == (413, "audio_too_long")


def test_a_file_that_yields_no_audio_is_given_up(server, monkeypatch):
    monkeypatch.setattr(_upload, "_MOST_CPU_SECONDS_WITHOUT_AUDIO", 0.05)
    reply = server.post(form(encoded(np.zeros(0)) * 60_000))
    assert reply[0] == 400 and "too long to decode" in reply[2]


class LeavingClient:
    """It has gone once it has been asked about that so many times."""

    def __init__(self, times):
        self.times = times

    @property
    def is_gone(self):
        self.times -= 1
        return self.times < 0


@pytest.mark.parametrize("format", ["WAV", "AIFF", "FLAC", "OGG", "MP3"])
@pytest.mark.parametrize("parts", [1, 2])
def test_decoding_ends_at_whichever_read_its_client_leaves(format, parts):
    content = bytearray(encoded(speak("ab"), format=format) * parts)

    def decode(client):
        list(read_blocks(_upload.Upload(content, client, 100).source(), sample_rate=RATE))

    staying = LeavingClient(10**9)
    decode(staying)
    reads = 10**9 - staying.times
    for times in {*range(8), *np.linspace(0, reads - 1, 25).astype(int)}:
        with pytest.raises(ClientGone):
            decode(LeavingClient(times))


def test_the_size_is_checked_before_the_upload_has_ended(server):
    with server.begin_post(form(bytes(4_000_000)), sent_bytes=0) as connection:
        assert error_code(reply_of(connection)) == (413, "upload_too_large")
    head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {FORM_TYPE}\r\n"
    head += "Transfer-Encoding: chunked\r\n\r\nFFFFFFFF\r\n"
    with server.socket() as connection:
        connection.sendall(head.encode() + form(bytes(4_000_000))[:-20])
        assert error_code(reply_of(connection)) == (413, "upload_too_large")


def test_a_refused_upload_is_freed_at_once(server):
    wrong_field = form(bytes(2_000_000), response_format="none")
    bodies = [wrong_field, wrong_field[:-30], form(bytes(2_000_000))]
    gc.disable()
    tracemalloc.start()
    try:
        assert [server.post(body)[0] for body in bodies] == [400, 400, 400]
        largest = max(trace.size for trace in tracemalloc.take_snapshot().traces)
    finally:
        tracemalloc.stop()
        gc.enable()
    assert largest < 2_000_000


def test_a_live_message_has_a_limit_and_no_compression(server):
    with server.websocket() as websocket, pytest.raises(ConnectionClosed):
        assert "Sec-WebSocket-Extensions" not in websocket.response.headers
        ask(websocket, bytes(1_100_000))


def test_clients_that_stall_are_sent_away():
    with serving(idle_seconds=0.3, live_idle_seconds=0.5) as server:
        with server.socket() as silent, server.socket() as trickling:
            trickling.sendall(b"POST / HT")
            assert silent.recv(1) == trickling.recv(1) == b""
        with server.begin_post(form(WAV), sent_bytes=5000) as connection:
            assert error_code(reply_of(connection)) == (408, "upload_timeout")
            assert connection.recv(1) == b""
        with server.websocket() as websocket:
            websocket.send(pcm(speak("ab cd")))
            _, last, reason = (json.loads(websocket.recv()) for _ in range(3))
        assert last["text"] == "ab cd" and reason["error"]["code"] == "idle_timeout"


def test_a_client_that_reads_nothing_is_sent_away():
    request = f"GET /v1/models/{'m' * 50_000} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with serving(idle_seconds=0.3) as server, server.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with pytest.raises(ConnectionError):
            for _ in range(2000):
                connection.sendall(request)


def test_a_stream_that_pings_and_reads_nothing_is_sent_away(monkeypatch):
    monkeypatch.setattr(_connections, "_MOST_UNREAD_WEBSOCKET_BYTES", 10_000)
    client = ClientProtocol(parse_uri("ws://localhost/"))
    client.send_request(client.connect())
    with serving(idle_seconds=1000) as server, server.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.sendall(b"".join(client.data_to_send()))
        client.receive_data(connection.recv(1000))
        client.send_ping(bytes(125))
        pings = b"".join(client.data_to_send()) * 100
        with pytest.raises(ConnectionError):
            for _ in range(5000):
                connection.sendall(pings)


def health_over(connection):
    connection.request("GET", "/health")
    reply = connection.getresponse()
    reply.read()
    return reply.status


def test_an_idle_connection_outlasts_a_load_balancers_but_a_stalled_head_does_not(monkeypatch):
    def set_clock_ahead(seconds):
        server.request("GET", "/health")  # Its reply shows that the server has read all before it.
        clock.monotonic = lambda: time.monotonic() + seconds

    clock = types.SimpleNamespace(monotonic=time.monotonic)
    monkeypatch.setattr(_connections, "time", clock)
    with serving() as server, server.socket() as silent:
        balancer = http.client.HTTPConnection(*server.address, timeout=PATIENCE_SECONDS)
        with contextlib.closing(balancer):
            assert health_over(balancer) == health_over(balancer) == 200
            set_clock_ahead(600)
            assert silent.recv(1) == b""
            assert health_over(balancer) == 200
            balancer.sock.sendall(b"GET /hea")
            set_clock_ahead(640)
            assert balancer.sock.recv(1) == b""


def test_an_idle_connection_makes_room_for_a_new_one():
    with serving(max_connections=1) as server:
        idle = http.client.HTTPConnection(*server.address, timeout=PATIENCE_SECONDS)
        with contextlib.closing(idle):
            assert health_over(idle) == server.request("GET", "/health")[0] == 200
            assert idle.sock.recv(1) == b""


def test_connections_are_counted_before_they_send_anything():
    with serving(max_connections=2) as server:
        with server.websocket(), server.socket():
            reply = server.request("GET", "/health")
            assert error_code(reply) == (503, "too_many_connections") and reply[1]["Retry-After"]
        wait_until(lambda: server.request("GET", "/health")[0] == 200)


def test_nothing_of_a_client_reaches_the_disk_or_the_log(server, monkeypatch, caplog):
    def fail(*arguments):
        raise OSError(f"{BUNDLE} cannot say {secret}")

    secret = "xyzzy"
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    large = encoded(np.tile(speak("ab cd"), 40), subtype="DOUBLE")
    assert len(large) > 2_000_000 and server.post(form(large, prompt=secret))[0] == 200
    with server.websocket(f"/?api_key={secret}") as websocket:
        assert texts_of(listen(websocket, pcm(speak("ab cd")), hotwords=[secret])) == ["ab cd"]
    with server.websocket() as websocket:
        replies = listen(websocket, pcm(speak("ab cd")), phrase_list=["ab cd", secret])
        assert texts_of(replies) == ["ab cd"]

    monkeypatch.setattr(LiteRtEngine, "encode", fail)
    reply = server.post(form(WAV))
    assert error_code(reply) == (500, "internal_error") and "/" not in reply[2]
    with server.websocket() as websocket:
        assert ask(websocket, pcm(speak("ab cd")))["error"] == json.loads(reply[2])["error"]
    records = [record for record in caplog.records if record.name != "websockets.client"]
    logged = "\n".join(record.getMessage() for record in records)
    assert "OSError" in logged and secret not in logged and "ab cd" not in logged
