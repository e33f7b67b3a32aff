"""External losses and automata train any head, as the example in docs/sequence.md does."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.paths import ROOT
from tests.support.tone_corpus import LEXICON, NO_AUGMENTATION, TINY, speak
from tfasr import InputError
from tfasr.automata import transcript_automata
from tfasr.config import CtcConfig, SequenceConfig, TrainConfig, TransducerConfig
from tfasr.data.dataset import Dataset
from tfasr.decoding import score
from tfasr.inference import Recognizer, forward
from tfasr.models import build_model, load_model, save_model
from tfasr.training import checkpoints, train_ctc, train_sequence
from tfasr.training._sequence_model import head_to_train

MANUAL = (ROOT / "docs/sequence.md").read_text()
EXAMPLE = re.search(r"## Minimum-WER training.*?```python\n(.*?)```", MANUAL, re.S)[1]
BRIEFLY = {"config": TrainConfig(epochs=1, learning_rate=1e-4), "augment": NO_AUGMENTATION}


def expected_errors(model):
    """The mean word errors of paths that are drawn from the posteriors of unseen speech."""
    texts = [" ".join(words) for words in itertools.permutations(LEXICON)]
    audio = {text: speak(text, seed=number) for number, text in enumerate(texts)}
    spellings, random = load_model(model).heads["text"].units.spellings, np.random.default_rng(1)
    said, found = {}, {}
    for text, log_posteriors in forward(model, audio):
        thresholds = np.exp(log_posteriors).cumsum(axis=1)[:, :-1]
        for number in range(200):
            path = (random.random((len(thresholds), 1)) > thresholds).sum(axis=1)
            said[f"{text} {number}"] = text
            found[f"{text} {number}"] = "".join(spellings[k] for k, _ in itertools.groupby(path))
    return score(said, found).errors / len(said)


@pytest.mark.slow
def test_the_manuals_example_lowers_the_expected_errors(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("exp").mkdir()
    Path("exp/data").symlink_to(data)
    config = TrainConfig(epochs=12, batch_size=4, learning_rate=0.01)
    # With one head, all that the model gains comes from the example's loss.
    train_ctc(data, "exp/ctc", encoder=TINY, ctc=CtcConfig(heads=("text",)), config=config)
    exec(EXAMPLE, {})
    before, after = expected_errors("exp/ctc"), expected_errors("exp/mwer")
    assert after < 0.8 * before
    assert list(load_model("exp/mwer").heads) == ["text"]


def test_external_automata_train_the_text_head_and_the_other_head_stays(data, trained, tmp_path):
    units, dataset = load_model(trained).heads["text"].units, Dataset(data)
    lexicon = {row.id: (tuple(row.text),) for row in dataset.labelled_rows}

    def automata(tags):
        return transcript_automata(tags, lexicon, units.topology)

    result = train_sequence(data, tmp_path, init_model=trained, automata=automata, **BRIEFLY)
    assert list(load_model(tmp_path).heads) == ["text", "phones"]
    assert result.history[0]["dev"]["text_loss"] < 3
    assert Recognizer(tmp_path).transcribe(speak("bad cd")) == "bad cd"

    def loss(log_posteriors, lengths, tags):
        raise AssertionError("A run that is refused takes no step.")

    with pytest.raises(InputError, match="head was text and is now phones"):
        sequence = SequenceConfig(head="phones")
        train_sequence(
            data, tmp_path, init_model=trained, automata=automata, sequence=sequence, **BRIEFLY
        )
    with pytest.raises(InputError, match="only for smoothing"):
        train_sequence(data, tmp_path, init_model=trained, automata=automata, loss=loss)


@pytest.mark.parametrize(
    ("changes", "is_external", "wanted"),
    [
        ({}, True, "text"),
        ({}, False, "phones"),
        ({"head": "phones"}, True, "phones"),
        ({"num_classes": 6}, True, "text"),
        ({"num_classes": 5}, True, "phones"),
        ({"num_classes": 9}, True, "external"),
    ],
)
def test_the_head_that_is_trained(changes, is_external, wanted, trained, tmp_path):
    sequence = SequenceConfig(**changes)
    assert head_to_train(load_model(trained), sequence, tmp_path, is_external=is_external) == wanted


def test_a_run_whose_checkpoint_names_no_head_goes_on_with_its_phones(trained):
    assert "head" not in checkpoints.identity_of_run(trained)
    assert (
        head_to_train(load_model(trained), SequenceConfig(), trained, is_external=True) == "phones"
    )


def test_a_head_that_cannot_be_trained_is_refused_with_those_that_can(data, tmp_path):
    save_model(build_model(data, encoder=TINY, transducer=TransducerConfig()), tmp_path / "model")
    for changes, message in (
        ({}, "Name another with --head: ctc, phones"),
        ({"head": "letters"}, "initial model has text, ctc, phones"),
        ({"head": "ctc", "num_classes": 99}, "the ctc head has 6"),
    ):
        with pytest.raises(InputError, match=message):
            sequence = SequenceConfig(**changes)
            train_sequence(
                data, tmp_path / "run", init_model=tmp_path / "model", loss=print, sequence=sequence
            )
