"""Checks that the small install recognises by a command, as a server, and in a forked child.

Usage: python check_small_install.py MODEL AUDIO TEXT

AUDIO is a 16-bit WAV file, and TEXT is what the model must write for it.
"""

import importlib.util
import json
import multiprocessing
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

import soundfile
from websockets.sync.client import connect

import tfasr

PATIENCE_SECONDS = 300


def program(command: str) -> Path:
    return Path(sys.executable).with_name(f"tfasr_{command}")


def run(command: str, *arguments: str, status: int = 0) -> str:
    """What a command prints: its result or, if it is meant to fail, its message."""
    result = subprocess.run([program(command), *arguments], capture_output=True, text=True)
    assert result.returncode == status and "Traceback" not in result.stderr, result.stderr
    return result.stderr if status else result.stdout


def check_nothing_trains() -> None:
    for package in ("tensorflow", "keras", "matplotlib", "tensorboard"):
        assert not importlib.util.find_spec(package), f"{package} is installed"
    assert run("transcribe", "--version") == f"tfasr {tfasr.__version__}\n"
    assert "full install" in run("recipe", "--workdir=refused", status=1)


def from_command(model: str, audio: str) -> str:
    return json.loads(run("transcribe", f"--model={model}", "--format=json", audio))["text"]


def from_upload(address: str, audio: str) -> str:
    heading = b'--BOUNDARY\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'
    request = urllib.request.Request(
        f"http://{address}/v1/audio/transcriptions",
        heading + Path(audio).read_bytes() + b"\r\n--BOUNDARY--\r\n",
        {"Content-Type": "multipart/form-data; boundary=BOUNDARY"},
    )
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(request, timeout=PATIENCE_SECONDS) as reply:
        return json.load(reply)["text"]


def from_live_stream(address: str, audio: str) -> str:
    samples, rate = soundfile.read(audio, dtype="int16")
    with connect(f"ws://{address}", proxy=None) as socket:
        socket.send(json.dumps({"config": {"sample_rate": rate}}))
        replies = []
        for message in (samples.tobytes(), '{"eof" : 1}'):
            socket.send(message)
            replies.append(json.loads(socket.recv(PATIENCE_SECONDS)))
    return " ".join(reply["text"] for reply in replies if reply.get("text"))


def from_server(model: str, audio: str) -> dict[str, str]:
    command = [program("serve"), f"--model={model}", "--port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            while not (ready := re.search(r"Listening on http://(127\.0\.0\.1:\d+)", log)):
                line = server.stderr.readline()
                assert line, f"The server ended: {log}"
                log += line
            return {
                "upload": from_upload(ready[1], audio),
                "live stream": from_live_stream(ready[1], audio),
            }
        finally:
            server.terminate()


def from_forked_child(model: str, audio: str) -> str:
    """The child uses its parent's recogniser, as the workers of a preforking web server do."""
    recognizer = tfasr.inference.Recognizer(model)
    recognizer.transcribe(audio)  # This starts LiteRT's threads, which the child will lack.
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    forking.Process(target=lambda: results.put(recognizer.transcribe(audio)), daemon=True).start()
    return results.get(timeout=PATIENCE_SECONDS)


def main() -> None:
    model, audio, text = sys.argv[1:]
    check_nothing_trains()
    results = {
        "command": from_command(model, audio),
        **from_server(model, audio),
        "forked child": from_forked_child(model, audio),
    }
    assert set(results.values()) == {text}, results
    print(f"{model} gives the right words in {sys.prefix}.")


if __name__ == "__main__":
    main()
