"""A name on the Hub as a model, against a mock of the Hub."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import pytest
import soundfile

from tests.support.commands import run
from tests.support.mock_hub import NAME, serving
from tests.support.paths import STORED
from tests.support.tone_corpus import RATE, speak
from tfasr import InputError
from tfasr.inference import Aligner, Recognizer
from tfasr.model_store.files import StoredModel
from tfasr.model_store.locating import locate_model
from tfasr.models import load_model
from tfasr.pretrained import import_model

BUNDLE = STORED / "4/bundle"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("speech.wav", speak("ab"), RATE)
    with serving(tmp_path / "cache", monkeypatch) as server:
        yield server


def publish(hub, folder):
    return hub.commit("main", {path.name: path.read_bytes() for path in folder.iterdir()})


def go_offline(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def kept_weights(folder):
    return [*folder.rglob("*.safetensors"), *folder.rglob("*-weights.npz")]


def test_the_first_use_imports_and_later_ones_need_no_hub(hub, sources, tmp_path, monkeypatch):
    publish(hub, sources / "parakeet_tdt")
    first = run("transcribe", f"--model={NAME}", "speech.wav")
    assert f"is ready in {tmp_path}/cache-tfasr/models/owner--model/bundle" in first.stderr
    assert not kept_weights(tmp_path)
    go_offline(monkeypatch)
    again = run("transcribe", f"--model={NAME}@main", "speech.wav")
    assert again.stdout == first.stdout and "Importing" not in again.stderr
    assert first.stdout.split()[1:] == Recognizer(NAME).transcribe("speech.wav").split()
    run("export", f"--model={NAME}", "--format=bundle", "--output=shipped")
    assert run("transcribe", "--model=shipped", "speech.wav").stdout == first.stdout


def test_training_fetches_the_weights_of_the_commit_that_recognises(hub, sources, tmp_path):
    publish(hub, sources / "base")
    assert Aligner(NAME).align("speech.wav", "AB").seconds > 0
    bundle = locate_model(NAME)
    publish(hub, sources / "hubert")
    assert load_model(NAME).frontend.rate == 8000
    assert StoredModel(locate_model(NAME, trainable=True)).digest == StoredModel(bundle).digest
    assert [path.suffix for path in kept_weights(tmp_path)] == [".npz"]


@pytest.mark.slow
def test_a_name_serves_as_the_initial_model(hub, sources, data):
    publish(hub, sources / "base")
    run("train_ctc", f"--data={data}", f"--init_model={NAME}", "--save_dir=run", "--epochs=1")
    assert NAME in Path("run/NOTICE.txt").read_text()


@pytest.mark.slow
def test_a_name_serves_a_recipe(hub, sources, corpus):
    publish(hub, sources / "parakeet_tdt")
    run("recipe", f"--corpus={corpus}", f"--init_model={NAME}", "--workdir=exp", "--epochs=1")
    assert "NOTICE.txt" in StoredModel("exp/model").parts
    assert Recognizer("exp/model", engine="litert").sample_rate == RATE


def test_users_at_the_same_time_share_one_import(hub, sources):
    publish(hub, sources / "base")
    with ThreadPoolExecutor(3) as pool:
        (directory,) = set(pool.map(locate_model, [NAME] * 3))
    assert hub.downloads.count("model.safetensors") == 1
    assert list(directory.parent.iterdir()) == [directory]


def test_a_failed_import_or_a_lost_file_is_mended_by_the_next_use(hub, sources, tmp_path):
    publish(hub, sources / "base")
    hub.statuses["vocab.json"] = 503
    with pytest.raises(InputError, match="503"):
        locate_model(NAME)
    assert not [path for path in (tmp_path / "cache-tfasr").rglob("*") if path.is_file()]
    hub.statuses.clear()
    (locate_model(NAME) / "decoder.json").unlink()
    assert (locate_model(NAME) / "decoder.json").exists()


def test_a_folder_of_that_name_wins_and_a_mistyped_path_asks_no_hub(hub, tmp_path):
    shutil.copytree(BUNDLE, NAME)
    assert Recognizer(NAME).transcribe("speech.wav") == "ab"
    for path in ("owner/modle", "modle", "./exp/model", "exp/run/model"):
        message = run("transcribe", f"--model={path}", "speech.wav", status=1).stderr
        assert f"{path} is not a model directory: there is no such folder" in message
    assert not list(tmp_path.glob("cache*"))
    message = run("transcribe", "--model=exp/model", "speech.wav", status=1).stderr
    assert "There is no folder exp/model" in message and "no such model" in message
    assert not (tmp_path / "cache-tfasr").exists()


@pytest.mark.parametrize("name", ["parakeet_tdt", "base"])
@pytest.mark.parametrize("keeps_the_list", [True, False])
def test_a_downloaded_snapshot_imports_offline_and_stays(
    hub, sources, tmp_path, monkeypatch, name, keeps_the_list
):
    folder = shutil.copytree(sources / name, tmp_path / "source")
    if not keeps_the_list:
        (folder / ".gitattributes").write_text("*.safetensors filter=lfs\n")
    publish(hub, folder)
    snapshot = Path(huggingface_hub.snapshot_download(NAME))
    if not keeps_the_list:  # As earlier versions of huggingface_hub leave their cache.
        shutil.rmtree(snapshot.parents[1] / "trees", ignore_errors=True)
    go_offline(monkeypatch)
    import_model(NAME, "imported", weights="float32")
    assert StoredModel(locate_model(NAME)).digest == StoredModel("imported").digest
    assert (snapshot / "model.safetensors").is_file()
