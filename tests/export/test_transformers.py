"""Exports of tiny random models, in real transformers."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import tokenizers

from tests.support import other_runtimes
from tests.support.commands import run
from tests.support.tiny_transformers import WAVEFORM
from tests.support.tone_corpus import NO_AUGMENTATION
from tfasr import InputError
from tfasr.compiling.compiler import compile_model
from tfasr.config import FineTuneConfig, TrainConfig
from tfasr.decoding.frames.search import greedy_search
from tfasr.decoding.transducer.greedy import GreedyPath
from tfasr.export import export_transformers
from tfasr.families.parakeet.checkpoint import _tokenizer_with_blank
from tfasr.families.restoring import Restoring
from tfasr.inference.loading import load_network
from tfasr.pretrained import import_model
from tfasr.training import train_ctc
from tfasr.units import Tokens

PARAKEETS = ("parakeet_ctc_16k", "parakeet_rnnt_16k", "parakeet_tdt_16k", "adapted")
WAV2VEC2 = ("base", "xls_r", "mixed", "hubert", "hubert_large", "fine_tuned")
WAVEFORMS = WAVEFORM, WAVEFORM[:9000]
TOLERANCE = 0.002


@pytest.fixture(scope="module")
def models(imported, adapted, data, tmp_path_factory):
    models = {name: imported(name) for name in (*PARAKEETS[:-1], *WAV2VEC2[:-1])}
    models["adapted"] = adapted("no", learning_rate=0.1)
    models["fine_tuned"] = tmp_path_factory.mktemp("fine_tuned")
    train_ctc(
        data,
        models["fine_tuned"],
        init_model=imported("base"),
        fine_tune=FineTuneConfig(keep_layers=1),
        config=TrainConfig(epochs=1, batch_size=16),
        augment=NO_AUGMENTATION,
    )
    for name in ("adapted", "fine_tuned"):
        compile_model(models[name], weights="float32")
    return models


@pytest.fixture(scope="module")
def results(models, tmp_path_factory):
    """What transformers makes of each model's export."""
    folder = tmp_path_factory.mktemp("transformers_exports")
    for name, model in models.items():
        run("export", f"--model={model}", "--format=transformers", f"--output={folder / name}")
    np.savez(folder / "waveforms.npz", *WAVEFORMS)
    arguments = "waveforms.npz", "results.json", *models
    subprocess.run([sys.executable, other_runtimes.__file__, *arguments], cwd=folder, check=True)
    return json.loads((folder / "results.json").read_text())


def frames_and_text(model, waveform):
    network = load_network(model)
    head = network.model.heads["text"]
    frames = network.engine.encode([waveform], np.zeros(0, np.float32))[0]["text"]
    if head.transducer:
        steps = GreedyPath(network.engine.transducer("text")).steps(frames)
        tokens = [step.token for step in steps if step.token]
    else:
        tokens = greedy_search(frames)
    text = "".join(head.units.spellings[token] for token in tokens).replace("\u2047", "<unk>")
    return frames, " ".join(text.split())


def words_of(text):
    return text.replace("<unk>", "").split()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PARAKEETS, *WAV2VEC2])
def test_transformers_gives_the_outputs_and_the_text_of_tfasr(name, models, results):
    result = results[name]
    (frames, first), (_, second) = (frames_and_text(models[name], each) for each in WAVEFORMS)
    found = np.array(result["frames"])[: len(frames)]
    if name == "parakeet_ctc_16k":
        found = np.roll(found, 1, axis=1)  # Its blank is the last class.
    np.testing.assert_allclose(found, frames, atol=TOLERANCE)
    assert first and result["texts"] == [first, second]
    assert words_of(result["pipeline_text"]) == words_of(first)
    if name in PARAKEETS:  # The padding of a batch changes wav2vec 2.0's norms.
        assert result["batch_texts"] == [first, second]


@pytest.mark.slow
def test_adaptation_has_changed_the_export(results):
    frames = (np.array(results[name]["frames"]) for name in ("adapted", "parakeet_tdt_16k"))
    assert np.abs(np.subtract(*frames)).max() > 20 * TOLERANCE


def test_the_export_keeps_the_credit_and_can_be_read_by_all(imported, tmp_path):
    export_transformers(imported("parakeet_tdt_16k"), tmp_path)
    assert "CC BY 4.0" in (tmp_path / "NOTICE.txt").read_text()
    assert len({path.stat().st_mode for path in tmp_path.glob("[!.]*")}) == 1
    export_transformers(imported("base"), tmp_path)
    assert not (tmp_path / "tokenizer.json").exists()


@pytest.mark.parametrize("blank", [0, 2, 4])
def test_each_token_keeps_its_number_wherever_the_blank_is(blank):
    tokens = ["<unk>", "a", "b", "c"]
    tokens.insert(blank, "<pad>")
    pieces = tokenizers.models.Unigram([(token, -1.0) for token in tokens])
    symbols = [token for token in tokens if token != "<pad>"] + ["<class5>"]
    tokenizer, found = _tokenizer_with_blank(Tokens(symbols, tokenizers.Tokenizer(pieces).to_str()))
    assert found == blank
    assert [tokenizer.id_to_token(k) for k in range(6)] == [*tokens, "<class5>"]


def test_wrong_weights_are_not_written(imported, tmp_path):
    take_sum = Restoring.take_sum

    def with_a_wrong_bias(self, keys, size):
        positions = take_sum(self, keys, size)
        self.checkpoint[keys[1]] += 0.001
        return positions

    wrong = mock.patch.object(Restoring, "take_sum", with_a_wrong_bias)
    with wrong, pytest.raises(InputError, match="lstms/0/bias differs"):
        export_transformers(imported("parakeet_tdt_16k"), tmp_path)
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.slow
def test_what_transformers_cannot_hold_is_refused(sources, imported, adapted, tmp_path):
    config = shutil.copytree(sources / "parakeet_tdt_16k", tmp_path / "source") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"durations": [0, 1, 2, 4, 8]}))
    import_model(config.parent, tmp_path / "durations", weights="float32")
    reasons = {
        tmp_path / "durations": "durations are",
        adapted("yes", keep_layers=2, varied_copies=1): "new units",
        imported("nemotron"): "neither Parakeet nor",
        imported("bare_hubert"): "has no head",
    }
    for model, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            export_transformers(model, tmp_path / "export")
        assert not (tmp_path / "export").exists()
