import gc
import os
from pathlib import Path

import pytest

from tests.support import tiny_transformers
from tests.support.commands import require
from tests.support.tone_corpus import NO_AUGMENTATION, write_tables, write_tone_corpus
from tfasr._frameworks import import_tensorflow

# Small models run faster on one thread, and the test processes already use the cores.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
# XLA would spend longer on optimising their code than they run.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)
import_tensorflow()

import tfasr  # noqa: E402
from tfasr.config import EncoderConfig, FrontendConfig, PrepareConfig, TrainConfig  # noqa: E402


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects the tests.
def pytest_collection_modifyitems(items):
    """Gives the marker `parakeet` to every test that uses the real model."""
    for item in items:
        if "real_parakeet" in item.fixturenames:
            item.add_marker(pytest.mark.parakeet)


def pytest_collection_finish():
    """The garbage collector would spend a tenth of the time on the frameworks' own objects."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def shared():
    root = Path(os.environ.get("TFASR_TEST_DATA") or Path(__file__).parents[2] / "shared/data")
    if not root.is_dir():
        pytest.skip("the reference data is absent; set TFASR_TEST_DATA")
    return root.resolve()


@pytest.fixture(scope="session")
def real_parakeet():
    """What to give as `--model` for the real Parakeet TDT: a model directory, or the Hub's name."""
    if folder := os.environ.get("TFASR_TEST_PARAKEET"):
        return str(Path(folder).resolve())
    if os.environ.get("TFASR_TEST_HUB") == "1":
        return "nvidia/parakeet-tdt-0.6b-v3"
    pytest.skip("the real Parakeet is not wanted; set TFASR_TEST_HUB=1 or TFASR_TEST_PARAKEET")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A folder of the tiny random models that transformers makes."""
    return tiny_transformers.saved(tmp_path_factory)


@pytest.fixture
def kaldi_formats(shared, monkeypatch):
    """Moves into the folder of files written by Kaldi, whose lists have relative paths."""
    monkeypatch.chdir(shared / "kaldi/formats")


@pytest.fixture
def kaldi(monkeypatch):
    """Puts real Kaldi on the path."""
    if folder := os.environ.get("TFASR_KALDI_BIN"):
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder}")
    require("copy-feats")


@pytest.fixture(params=["avx2", "portable"])
def simd(request, monkeypatch):
    monkeypatch.setenv("TFASR_SIMD", request.param)
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return write_tone_corpus(tmp_path_factory.mktemp("tone corpus"))


@pytest.fixture(scope="session")
def data(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    tfasr.data.prepare_corpus(corpus, folder, frontend=FrontendConfig(normalization="global"))
    return folder


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    """A folder of Kaldi tables, with `data` prepared from them, and their frames by id."""
    inputs, specifiers = write_tables(folder := tmp_path_factory.mktemp("tables"))
    config = PrepareConfig(dev_fraction=0.2)
    tfasr.data.prepare_tables(folder / "data", **specifiers, config=config)
    return folder, inputs


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """The directory of a causal CTC model that has learnt the tone corpus."""
    folder = tmp_path_factory.mktemp("trained")
    tfasr.training.train_ctc(
        data,
        folder,
        encoder=EncoderConfig(num_layers=2, num_units=32, dropout=0, causal=True),
        config=TrainConfig(epochs=30, batch_size=4, learning_rate=0.01),
        augment=NO_AUGMENTATION,
    )
    return folder
