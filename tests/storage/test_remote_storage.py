"""URLs. The tests of S3 need s3fs and SeaweedFS's `weed`, which serves S3 on loopback."""

import contextlib
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
import time

import fsspec
import numpy as np
import pytest

from tests.support import archives
from tests.support.commands import free_ports, require, run, run_process
from tests.support.paths import STORED_1
from tests.support.tone_corpus import RATE
from tests.support.trainers import TRAINERS
from tfasr import InputError
from tfasr import _storage as storage
from tfasr._storage import _remote
from tfasr.config import DnnConfig, DnnTrainConfig, PrepareConfig
from tfasr.data import prepare_corpus, read_utterances
from tfasr.data import remote_records as _remote_records
from tfasr.data.batches import Position, Replica
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.data.sequences import SequenceBatches
from tfasr.models import load_model
from tfasr.training import train_dnn

KEYS = {"accessKey": "dummy", "secretKey": "dummy-secret"}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The environment in which `s3://speech` is an empty bucket."""
    pytest.importorskip("s3fs")
    require("weed")
    folder = tmp_path_factory.mktemp("s3")
    identity = {
        "name": "test",
        "credentials": [KEYS],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "keys.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    server = subprocess.Popen(
        [
            *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
            *(f"-s3.config={folder}/keys.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=64", "-volume.max=30", "-volume.minFreeSpace=100MiB"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ],
        cwd=folder,
        stderr=subprocess.DEVNULL,
    )
    try:
        create_bucket(ports)
        yield {
            **{name: value for name, value in os.environ.items() if not name.startswith("AWS_")},
            "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
            "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_REGION": "us-east-1",
            "S3_ENDPOINT": f"http://127.0.0.1:{ports['s3.port']}",
        }
    finally:
        server.kill()
        server.wait()


def create_bucket(ports):
    deadline = time.monotonic() + 90
    while True:
        try:
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            break
        except ConnectionError:
            assert time.monotonic() < deadline, "the S3 server did not start"
            time.sleep(0.2)
    master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
    command = b"s3.bucket.create -name speech\n"
    subprocess.run(["weed", "shell", master], input=command, check=True, timeout=60)


def run_python(code, environment):
    command = [sys.executable, "-c", code + "import os; os._exit(0)"]
    subprocess.run(command, env=environment, check=True, timeout=120)


def test_shards_checkpoints_and_models_live_on_s3(s3, corpus, tmp_path):
    run_process("prepare", f"--corpus={corpus}", "--output=s3://speech/data", env=s3)
    training = (*TRAINERS["ctc"], "--data=s3://speech/data", "--epochs=2")
    run_process(*training, "--save_dir=s3://speech/run", env=s3)
    assert (
        "Resuming"
        in run_process(*training, "--save_dir=s3://speech/run", "--epochs=4", env=s3).stderr
    )
    run_process("export", "--model=s3://speech/run", "--output=s3://speech/saved", env=s3)
    stored = "from tfasr._storage import join, names\n"
    stored += "assert 'variables.index' in names(join('s3://speech/saved/variables'))\n"
    stored += "assert names('s3://speech/run/tensorboard')\n"
    stored += "import sys; assert 'tensorflow' not in sys.modules\n"
    run_python(stored, s3)
    result = run_process("transcribe", "--model=s3://speech/run", corpus / "wav/test0.wav", env=s3)
    assert result.stdout.startswith("test0")


@contextlib.contextmanager
def counting_relay(endpoint):
    """Gives another address for the test's server, and a list of the sizes of its answers."""
    sizes = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", int(endpoint.split(":")[-1]))) as server:
                while True:
                    source = select.select([server, self.request], [], [])[0][0]
                    if not (content := source.recv(1 << 16)):
                        return
                    sizes.append(len(content) * (source is server))
                    (self.request if source is server else server).sendall(content)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_address[1]}", sizes
        relay.shutdown()


def test_an_epoch_fetches_about_the_size_of_the_data_and_an_empty_shard_is_named(s3, corpus):
    run_process("prepare", f"--corpus={corpus}", "--output=s3://speech/reads", env=s3)
    moving = "import tfasr._storage as s; s.write('s3://speech/a/b', 'x')\n"
    moving += (
        "s.move('s3://speech/a/b', 's3://speech/a/c'); assert s.names('s3://speech/a') == ['c']\n"
    )
    run_python(moving, s3)
    code = "from tfasr.data.dataset import Dataset, read_waveform\n"
    code += "for row in 10 * Dataset('s3://speech/reads').train.rows: read_waveform(row)\n"
    with counting_relay(s3["S3_ENDPOINT"]) as (endpoint, sizes):
        run_python(code, {**s3, "S3_ENDPOINT": endpoint})
    size = sum(path.stat().st_size for path in corpus.glob("wav/train*"))
    assert size < sum(sizes) < 1.3 * 10 * size

    shard = "s3://speech/reads/train/00000.tfrecord"
    run_python(f"import tfasr._storage as s; s.write(s.join('{shard}'), b'')\n", s3)
    flags = "--data=s3://speech/reads", "--save_dir=s3://speech/empty"
    assert shard in run_process(*TRAINERS["ctc"], *flags, env=s3, status=1).stderr


@pytest.mark.parametrize("form", ["webdataset", "parquet", "nemo", "shar"])
def test_archives_are_read_from_s3(s3, form, tmp_path):
    clips = archives.samples("train", 4)
    archives.FORMS[form](tmp_path, "train", [clips[:2], clips[2:]])
    wanted = [(clip.id, clip.text, round(clip.seconds * RATE)) for clip in clips]
    code = f"""
from pathlib import Path
from tfasr import _storage as storage
from tfasr.formats import read_audio
from tfasr.formats.corpora import read_corpus
root, url = Path({str(tmp_path)!r}), "s3://speech/{form}"
for path in filter(Path.is_file, root.rglob("*")):
    storage.write(storage.join(url, str(path.relative_to(root))), path.read_bytes())
train = read_corpus(url).splits["train"]
assert [(u.id, u.text, len(read_audio(u.audio, sample_rate={RATE}))) for u in train] == {wanted}
"""
    run_python(code, s3)


def test_wrong_keys_give_an_error_that_names_the_path(s3, corpus):
    wrong = {**s3, "AWS_SECRET_ACCESS_KEY": "wrong"}
    result = run_process(
        "prepare", f"--corpus={corpus}", "--output=s3://speech/x", env=wrong, status=1
    )
    assert "s3://speech/x" in result.stderr


def test_without_its_package_a_url_gives_the_install_command(monkeypatch):
    def missing(scheme):
        raise ImportError(scheme)

    monkeypatch.setattr(fsspec, "get_filesystem_class", missing)
    with pytest.raises(InputError, match="pip install s3fs"):
        load_model("s3://speech/run")


def test_an_endpoint_without_a_scheme_follows_tensorflows_variables(monkeypatch):
    monkeypatch.setenv("S3_ENDPOINT", "127.0.0.1:9")
    for use_https, scheme in (("1", "https"), ("0", "http")):
        monkeypatch.setenv("S3_USE_HTTPS", use_https)
        assert _remote._s3_options()["client_kwargs"]["endpoint_url"] == f"{scheme}://127.0.0.1:9"


@pytest.fixture
def memory(tmp_path, monkeypatch):
    """An empty folder in fsspec's memory file system, for which TensorFlow has none."""
    monkeypatch.setattr(_remote_records, "_FETCHED_SCHEMES", set())
    yield f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").store.clear()


def test_fetched_records_are_the_local_ones_and_damage_is_named(corpus, data, memory):
    for size in (9, 30):  # The second preparation replaces the first.
        prepare_corpus(corpus, memory, config=PrepareConfig(utterances_per_shard=size))
    assert len(storage.names(f"{memory}/train")) == 4
    local, remote = Dataset(data), Dataset(memory)

    def batch(dataset):
        batches = SequenceBatches(dataset.train, local.frontend, 40)
        return batches.feed(Position(), Replica()).next().features

    np.testing.assert_array_equal(batch(remote), batch(local))
    row = remote.train.rows[33]
    np.testing.assert_array_equal(read_waveform(row), read_waveform(local.train.rows[33]))
    ids = [utterance["id"].numpy().decode() for utterance in read_utterances(memory)]
    assert ids == [row.id for row in local.train.rows]
    content = bytearray(storage.read(row.path))
    content[row.offset + 100] ^= 1
    storage.write(row.path, bytes(content))
    with pytest.raises(InputError, match=f"{row.path} is damaged"):
        batch(remote)


def test_a_run_resumes_at_a_url_where_users_files_are_guarded_too(memory):
    for name in ("frames", "recognizer"):
        fsspec.filesystem("memory").put(str(STORED_1 / name), f"{memory}/{name}", recursive=True)
    arguments = f"--model={memory}/recognizer", f"--output_dir={memory}/out", STORED_1 / "ab.wav"
    run("transcribe", *arguments)
    assert storage.read(f"{memory}/out/ab.txt") == b"ab ab\n"
    storage.write(f"{memory}/out/ab.txt", "corrected")
    assert "changed after" in run("transcribe", *arguments, "--nbest=2", status=1).stderr
    for epochs in (1, 2):
        config, network = DnnTrainConfig(num_iter=epochs), DnnConfig(num_layers=1, num_units=4)
        result = train_dnn(f"{memory}/frames", f"{memory}/run", network=network, config=config)
    assert len(result.history) == 2 and len(storage.names(f"{memory}/run/tensorboard")) == 2
    assert load_model(f"{memory}/run").kind == "dnn"
