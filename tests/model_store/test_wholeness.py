"""A model that has lost a file, or cannot be reached, is never taken for a whole one."""

import functools
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.commands import free_ports
from tests.support.paths import STORED
from tests.support.tone_corpus import speak
from tfasr import InputError
from tfasr import _storage as storage
from tfasr._logging import quiet_standard_error
from tfasr.compiling.bundle import export_bundle
from tfasr.config import DecodeConfig
from tfasr.inference import Recognizer, stored_decode_config
from tfasr.model_store import writing
from tfasr.model_store.copying import copy_model
from tfasr.model_store.files import StoredModel

TEXT = "bad ab cd"


@pytest.fixture(params=["3", "4"])
def bundle(request, tmp_path):
    """A bundle without a list of its files, and one with it."""
    return shutil.copytree(STORED / request.param / "bundle", tmp_path / "bundle")


@pytest.fixture
def web_server(tmp_path, monkeypatch):
    """Serves `tmp_path`. Gives its URL, and the error status by file name, to be filled in."""
    pytest.importorskip("aiohttp")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    statuses = {}

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            status = statuses.get(Path(self.path).name)
            return self.send_error(status) if status else super().send_head()

        def log_message(self, *arguments):
            """Keeps requests out of the tests' output."""

    handler = functools.partial(Handler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", statuses
        server.shutdown()


@pytest.mark.parametrize(
    ("write", "source"), [(export_bundle, "3/rescoring"), (copy_model, "2/recognizer")]
)
def test_the_loss_of_any_file_is_an_error_that_names_it(write, source, tmp_path):
    source = shutil.copytree(STORED / source, tmp_path / "source")
    (source / "NOTICE.txt").write_text("Credit.\n")
    write(source, model := tmp_path / "model")
    files = [path for path in model.rglob("[!.]*") if path.is_file()]
    assert len(files) >= 10
    for path in files:
        path.rename(tmp_path / "aside")
        with pytest.raises(InputError, match=path.name):
            Recognizer(model)
        (tmp_path / "aside").rename(path)
    assert Recognizer(model).transcribe(speak("ab")) == "ab"


@pytest.mark.parametrize("name", ["decoder.json", "compiled.json"])
def test_a_bundle_of_any_release_needs_its_search_and_its_network(bundle, name, tmp_path):
    (bundle / name).unlink()
    for use in (Recognizer, lambda model: export_bundle(model, tmp_path / "copy")):
        with pytest.raises(InputError, match=f"has lost {name}"):
            use(bundle)


def test_an_import_of_an_earlier_release_needs_its_search(tmp_path):
    model = shutil.copytree(STORED / "2/recognizer", tmp_path / "model")
    shutil.copytree(STORED / "3/bundle", model, dirs_exist_ok=True)
    (model / "imported_from.txt").write_text("owner/model@1234\n")
    assert Recognizer(model).transcribe(speak(TEXT)) == TEXT
    (model / "decoder.json").unlink()
    with pytest.raises(InputError, match=r"has lost decoder\.json"):
        Recognizer(model)


def test_a_search_that_another_model_left_behind_is_not_used(tmp_path, caplog):
    writing.write_description(
        model := shutil.copytree(STORED / "2/ctc", tmp_path / "model"),
        StoredModel(model).document,
        {},
    )
    shutil.copy(STORED / "2/hmm/decoder.json", model)
    assert stored_decode_config(model) == DecodeConfig()
    assert "decoder.json is not used" in caplog.text


def test_an_export_that_is_killed_leaves_nothing_that_opens(bundle, tmp_path, monkeypatch):
    monkeypatch.setattr("tfasr.model_store.copying.place_decoder", lambda *_: 1 / 0)
    for output in (bundle, tmp_path / "new"):
        with pytest.raises(ZeroDivisionError):
            export_bundle(STORED / "3/rescoring", output)
        with pytest.raises(InputError, match=r"model\.json"):
            Recognizer(output)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text + "\n",
        lambda text: text.strip(),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text), indent=2),
    ],
)
def test_json_files_that_were_saved_by_an_editor_still_run(bundle, saved):
    for path in bundle.rglob("*.json"):
        if path.name in ("model.json", "decoder.json", "compiled.json"):
            path.write_text(saved(path.read_text()))
    assert Recognizer(bundle, engine="litert").transcribe(speak(TEXT)) == TEXT


def test_a_changed_description_is_named(bundle):
    described = json.loads((bundle / "model.json").read_text())
    (bundle / "model.json").write_text(json.dumps(described | {"uppercase": True}))
    with pytest.raises(InputError, match=r"model\.json has changed"):
        Recognizer(bundle)


def test_the_digest_of_a_model_is_what_earlier_releases_computed():
    for path in STORED.glob("[123]/*/model.json"):
        assert StoredModel(path.parent).digest == storage.digest(str(path))


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("pattern", ["decoder.json", "model.json", "*.tflite", "phones-*.npz"])
def test_a_failed_request_is_not_taken_for_an_absent_file(bundle, web_server, pattern, status):
    url, statuses = web_server
    name = next(bundle.rglob(pattern)).name
    statuses[name] = status
    with pytest.raises(InputError, match=f"{name}: the server answered with status {status}"):
        Recognizer(f"{url}/bundle", config=DecodeConfig(search="graph", head="phones"))


def test_a_web_server_serves_a_model_and_only_404_means_absent(bundle, web_server):
    url, _ = web_server
    assert Recognizer(f"{url}/bundle").transcribe(speak(TEXT)) == TEXT
    assert not storage.exists(f"{url}/nothing")
    with pytest.raises(InputError, match="Cannot reach"):
        storage.exists(f"http://127.0.0.1:{free_ports(1)[0]}/model.json")


@pytest.mark.parametrize("network", ["small", "large", "large, without room"])
def test_a_recogniser_goes_on_when_its_files_are_written_over(network, tmp_path):
    """It runs in a process of its own, which a mapped file would kill."""
    bundle = shutil.copytree(STORED / "4/bundle", tmp_path / "bundle")
    (temporary := tmp_path / "tmp").mkdir()
    code = f"""
import os, pathlib, resource
from concurrent.futures import ThreadPoolExecutor
from tfasr.inference import Recognizer
from tfasr.litert import runner
from tfasr.model_store import compiled
if "large" in {network!r}:
    runner.LARGE_FILE_BYTES = compiled.LARGE_FILE_BYTES = 0
if "without room" in {network!r}:
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
recognizer = Recognizer({str(bundle)!r}, threads=8)
assert not os.listdir({str(temporary)!r})
for path in pathlib.Path({str(bundle)!r}).rglob("*.*"):
    path.write_bytes(b"")
print(*set(ThreadPoolExecutor(4).map(recognizer.transcribe, [{str(STORED / "2/ab.wav")!r}] * 8)))
"""
    environment = os.environ | {"TMPDIR": str(temporary)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"ab\n"


def test_standard_error_comes_back_in_whichever_order_threads_finish():
    before = os.fstat(2)
    first, second = quiet_standard_error(), quiet_standard_error()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert os.path.samestat(os.fstat(2), before)
