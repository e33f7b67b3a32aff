"""The SavedModel of a random transducer, beside the greedy search in NumPy."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.small_models import FRONTEND
from tests.support.tone_corpus import speak
from tfasr.config import EncoderConfig
from tfasr.export import export_saved_model
from tfasr.inference.loading import keras_network
from tfasr.inference.searchers import greedy_text
from tfasr.models import Head, SpeechModel, save_model
from tfasr.models.heads.transducer import TransducerHead
from tfasr.models.heads.transducer_greedy import initial_state
from tfasr.units import Characters


@pytest.mark.parametrize(
    ("causal", "settings"),
    [
        (False, {"durations": (), "num_layers": 2}),
        (True, {"durations": (0, 1, 4), "num_layers": 0, "context": 2}),
    ],
    ids=["rnnt", "causal tdt"],
)
def test_it_gives_the_greedy_text_for_a_batch_and_for_a_stream(causal, settings, tmp_path):
    units, random = Characters("abc "), np.random.default_rng(0)
    head = TransducerHead(units, width=8, max_symbols_per_frame=3, **settings)
    encoder = EncoderConfig(num_layers=1, num_units=8, causal=causal)
    model = SpeechModel(FRONTEND, encoder, {"text": head, "ctc": Head(units)})
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.5, weight.shape))
    waveform = speak("bad ab cd")
    # Without this, one class would win every step.
    logits = head.join(model.main_output(tf.constant(waveform)) + initial_state(head, 1).prediction)
    head.joiner.bias.assign_sub(tf.reduce_mean(logits, axis=0))
    save_model(model, tmp_path / "model")
    export_saved_model(tmp_path / "model", tmp_path / "saved")
    signatures = tf.saved_model.load(str(tmp_path / "saved")).signatures

    lengths = [len(waveform), 0, 3000]
    batch = {"waveform": tf.constant([waveform] * 3), "lengths": tf.constant(lengths)}
    outputs = signatures["serving_default"](**batch)
    network = keras_network(model)
    wanted = [greedy_text(network, waveform[:length]) for length in lengths]
    assert [text.decode() for text in outputs["text"].numpy()] == wanted
    assert len(set(wanted[0])) > 1
    assert set(outputs) == {"text", "frames", "ctc_log_probs", "lengths"}
    assert ("stream" in signatures) == causal
    if causal:
        state, text = tf.zeros([0]), ""
        for piece in np.array_split(waveform, 70):  # Many pieces give no frame.
            outputs = signatures["stream"](waveform=tf.constant(piece), state=state)
            state, text = outputs["state"], text + outputs["text"].numpy().decode()
        assert " ".join(text.split()) == wanted[0]
