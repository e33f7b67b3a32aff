"""A run resumes although SentencePiece now writes the same pieces with other bytes."""

import base64
from unittest import mock

import pytest

from tests.support.tone_corpus import TINY
from tfasr import InputError
from tfasr.config import CtcConfig, TrainConfig
from tfasr.models import load_model
from tfasr.training import train_ctc
from tfasr.units import Subwords

UNKNOWN_PROTOBUF_FIELD = b"\x78\x01"


def test_a_run_keeps_its_stored_subwords_but_refuses_other_pieces(data, tmp_path):
    def train(epochs, num_subwords=0):
        ctc = CtcConfig(heads=("text",), units="subwords", num_subwords=num_subwords)
        return train_ctc(data, tmp_path, encoder=TINY, ctc=ctc, config=TrainConfig(epochs=epochs))

    train(1)
    stored = load_model(tmp_path).heads["text"].units.get_config()
    other_bytes = base64.b64decode(stored["model"]) + UNKNOWN_PROTOBUF_FIELD
    relearnt = Subwords(base64.b64encode(other_bytes).decode())
    with mock.patch.object(Subwords, "train", return_value=relearnt):
        assert len(train(2).history) == 2
    assert load_model(tmp_path).heads["text"].units.get_config() == stored
    with pytest.raises(InputError, match="Cannot resume"):
        train(3, num_subwords=5)
