"""A real server on the loopback address, and clients for it."""

import contextlib
import http.client
import io
import json
import socket
import threading
import time
from urllib.parse import urlsplit

import numpy as np
import openai
import soundfile
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from tests.support.paths import STORED
from tests.support.tone_corpus import RATE, speak
from tfasr.config import ServeConfig
from tfasr.inference import Recognizer
from tfasr.serving import Server

BUNDLE = STORED / "3/bundle"
PATH = "/v1/audio/transcriptions"
FORM_TYPE = "multipart/form-data; boundary=BOUNDARY"
PATIENCE_SECONDS = 60


class Served:
    """Ways to call a server."""

    def __init__(self, url, api_key=None):
        self.url = url
        self.address = urlsplit(url).hostname, urlsplit(url).port
        self.api_key = api_key

    def openai(self, api_key="unused"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=api_key, max_retries=0)

    def transcribe(self, content, **options):
        with self.openai(self.api_key or "unused") as client:
            return client.audio.transcriptions.create(model="any", file=content, **options)

    def request(self, method, path, body=None, headers=None):
        """The status, the headers and the text of the reply."""
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE_SECONDS)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read().decode()

    def post(self, body, **headers):
        return self.request("POST", PATH, body, {"Content-Type": FORM_TYPE, **headers})

    def socket(self):
        return socket.create_connection(self.address, timeout=PATIENCE_SECONDS)

    def begin_post(self, body, sent_bytes=None, **headers):
        """Sends a request, or its beginning, and returns the socket."""
        head = f"POST {PATH} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {FORM_TYPE}\r\n"
        head += "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head += f"Content-Length: {len(body)}\r\n\r\n"
        connection = self.socket()
        connection.sendall(head.encode() + body[:sent_bytes])
        return connection

    def websocket(self, path="/", **options):
        return connect(self.url.replace("http", "ws") + path, proxy=None, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("GET", "/metrics")[2])
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextlib.contextmanager
def serving(recognizer=None, api_key=None, **settings):
    """Runs a server in a thread, by default with the stored bundle."""
    settings = {"live_grace_seconds": 0, "max_streams": 8, **settings}
    server = Server(ServeConfig(port=0, **settings), api_key=api_key)
    recognizer = recognizer or Recognizer(BUNDLE, threads=1)
    thread = threading.Thread(target=server.run, args=[recognizer], daemon=True)
    thread.start()
    try:
        yield Served(server.url, api_key)
    finally:
        server.stop()
        thread.join(PATIENCE_SECONDS)
    assert not thread.is_alive()


def reply_of(connection):
    """The status, the headers and the text of the reply on a socket."""
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, reply.headers, reply.read().decode()


def error_code(reply):
    """The status, and the code in OpenAI's error object."""
    status, _, text = reply
    error = json.loads(text)["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return status, error["code"]


def form(content, **fields):
    parts = [(f'name="{name}"', value.encode()) for name, value in fields.items()]
    parts.append(('name="file"; filename="a.wav"', content))
    body = b"".join(
        f"--BOUNDARY\r\nContent-Disposition: form-data; {names}\r\n\r\n".encode() + value + b"\r\n"
        for names, value in parts
    )
    return body + b"--BOUNDARY--\r\n"


def encoded(samples, rate=RATE, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def pcm(samples):
    return (samples * 32767).astype("<i2").tobytes()


def with_pauses(texts, rate=RATE, pause_seconds=2):
    pause = np.random.default_rng(0).normal(0, 0.003, pause_seconds * rate).astype(np.float32)
    return np.concatenate([part for text in texts for part in (speak(text, rate=rate), pause)])


def ask(websocket, message):
    websocket.send(message)
    return json.loads(websocket.recv(PATIENCE_SECONDS))


def listen(websocket, content, message_bytes=3200, **config):
    """Talks as Vosk's example clients do, and returns the replies."""
    if config:
        websocket.send(json.dumps({"config": config}))
    starts = range(0, len(content), message_bytes)
    replies = [ask(websocket, content[start : start + message_bytes]) for start in starts]
    return [*replies, ask(websocket, '{"eof" : 1}')]


def texts_of(replies):
    return [reply["text"] for reply in replies if reply.get("text")]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
