"""Importing from the Hub, against a mock of it."""

import json
import subprocess
import sys

import huggingface_hub.constants
import pytest

from tests.support.mock_hub import NAME, serving
from tfasr import InputError
from tfasr.families.source import Source

FILES = {
    "config.json": b'{"model_type": "wav2vec2"}',
    "preprocessor_config.json": b'{"sampling_rate": 8000}',
    "model.safetensors": b"weights",
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(tmp_path / "cache", monkeypatch) as server:
        yield server


@pytest.mark.parametrize("status", [403, 429, 503])
@pytest.mark.parametrize("name", FILES)
def test_an_outage_is_not_taken_for_an_absent_file(hub, name, status):
    hub.commit("main", FILES)
    hub.statuses[name] = status
    with pytest.raises(InputError, match=f"{name} of {NAME} cannot be downloaded.*{status}"):
        source = Source(NAME)
        source.document("preprocessor_config.json")
        source.weight_files()


def test_a_404_means_absent(hub):
    hub.commit("main", {"config.json": FILES["config.json"]})
    hub.statuses["vocab.json"] = 404  # A mirror's answer, without the Hub's headers.
    source = Source(NAME)
    assert source.document("preprocessor_config.json") == source.document("vocab.json") == {}
    with pytest.raises(InputError, match="has no safetensors weights"):
        source.weight_files()


def test_offline_only_what_the_hub_said_before_counts(hub, monkeypatch):
    hub.commit("main", FILES)
    assert Source(NAME).document("vocab.json") == {}
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert Source(NAME).document("vocab.json") == {}
    with pytest.raises(InputError, match="cannot be downloaded"):
        Source(NAME).document("preprocessor_config.json")


def test_a_revision_is_named_and_all_files_come_from_its_commit(hub):
    hub.commit("main", FILES)
    commit = hub.commit("refs/pr/7", FILES | {"model.safetensors": b"proposed"})
    source = Source(f"{NAME}@refs/pr/7")
    hub.commit("refs/pr/7", FILES | {"model.safetensors": b"pushed meanwhile"})
    assert source.origin == f"{NAME}@{commit}"
    assert source.weight_files()[0].read_bytes() == b"proposed"
    assert Source(source.origin).weight_files()[0].read_bytes() == b"proposed"
    assert Source(NAME).weight_files()[0].read_bytes() == b"weights"


@pytest.mark.parametrize(
    ("name", "message"),
    [(f"{NAME}@v9", "no revision v9"), ("owner/other", "no such model"), (f"{NAME}@", "no name")],
)
def test_a_wrong_name_or_revision_is_told_apart(hub, name, message):
    hub.commit("main", FILES)
    with pytest.raises(InputError, match=message):
        Source(name)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "whisper"}, "model_type whisper"),
        ({"model_type": "wav2vec2", "add_adapter": True}, "add_adapter True"),
    ],
)
def test_an_unknown_architecture_is_refused_before_tensorflow_loads(config, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    code = "import sys; sys.modules['tensorflow'] = None; import tfasr.bin._import as i; i.main()"
    command = [sys.executable, "-c", code, tmp_path, f"--output={tmp_path / 'model'}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("error: ")
    assert message in result.stderr
