import dataclasses
import itertools

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from tests.support.commands import run
from tests.support.files import read_manifest, write_manifest
from tests.support.tone_corpus import (
    NO_AUGMENTATION,
    PAUSE_SECONDS,
    PHONE_SECONDS,
    RATE,
    TINY,
    TONES,
    speak,
)
from tfasr import InputError
from tfasr._storage import safe_file_name
from tfasr.automata import Topology, transcript_automata
from tfasr.config import SequenceConfig, TrainConfig
from tfasr.data.dataset import Dataset
from tfasr.decoding.frames.search import collapse
from tfasr.formats.corpora import read_corpus
from tfasr.formats.text import read_keyed
from tfasr.inference import Aligner, Recognizer
from tfasr.models import SpeechModel, load_model, save_model
from tfasr.sprint import ExternalError
from tfasr.training import train_sequence

SHORT = TrainConfig(epochs=3, batch_size=4, learning_rate=0.01)
STARTS = PAUSE_SECONDS * np.arange(1, 4) + PHONE_SECONDS * np.array([0, 3, 5])  # Of "bad ab cd".


def costs(result):
    return [entry["train"]["cost"] for entry in result.history]


@pytest.fixture(scope="module")
def hmm(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hmm")
    encoder = dataclasses.replace(TINY, kernel_size=1, strides=(2,), input_layers=1)
    config = dataclasses.replace(SHORT, epochs=15)
    train_sequence(data, folder, encoder=encoder, config=config, augment=NO_AUGMENTATION)
    return folder


def test_a_flat_start_finds_the_words_and_their_times(hmm):
    assert Recognizer(hmm).transcribe(speak("bad ab cd")) == "bad ab cd"
    alignment = Aligner(hmm).align(speak("bad ab cd"), "BAD ab cd")
    assert [word.label for word in alignment.words] == ["BAD", "ab", "cd"]
    assert "".join(phone.label for phone in alignment.phones) == "BADABCD"
    np.testing.assert_allclose([word.start for word in alignment.words], STARTS, atol=0.1)
    assert len(alignment.labels) == 1 + (len(speak("bad ab cd")) - 200) // 80


def test_mmi_from_a_trained_model_has_a_falling_positive_loss(data, hmm, tmp_path):
    sequence = SequenceConfig(criterion="mmi", ce_smoothing=0.1, denominator_order=3)
    result = train_sequence(
        data, tmp_path, sequence=sequence, init_model=hmm, config=SHORT, augment=NO_AUGMENTATION
    )
    assert 0 < costs(result)[-1] < costs(result)[0]
    assert Recognizer(tmp_path).transcribe(speak("cd bad")) == "cd bad"


@pytest.mark.slow
def test_automata_from_a_function_train_a_new_head_on_a_trained_encoder(data, trained, tmp_path):
    dataset, topology = Dataset(data), Topology(tuple(TONES), "hmm", 2)
    texts = {f"c/{row.id}": row.text for row in dataset.train.rows + dataset.dev.rows}
    result = train_sequence(
        data,
        tmp_path,
        sequence=SequenceConfig(num_classes=9, tag_format="c/{id}", prior_scale=0),
        automata=lambda tags: transcript_automata(map(texts.get, tags), dataset.lexicon, topology),
        init_model=trained,
        config=dataclasses.replace(SHORT, epochs=8),
        augment=NO_AUGMENTATION,
    )
    assert costs(result)[-1] < costs(result)[0] / 2
    # Phone i has the classes 2i + 1 and 2i + 2, which only the function knew.
    found = Recognizer(tmp_path).transcribe(speak("bad cd")).split()
    phones = [phone for phone, _ in itertools.groupby("ABCD"[(int(k) - 1) // 2] for k in found)]
    assert "".join(phones) == "BADCD"
    assert {name: head.num_classes for name, head in load_model(tmp_path).heads.items()} == {
        "external": 9
    }


def test_an_external_error_signal_trains_and_its_faults_stop_the_run(data, tmp_path):
    calls = []

    def prefer_class_two(log_posteriors, lengths, tags):
        calls.append(tags)
        signal = np.zeros_like(log_posteriors)
        signal[np.arange(signal.shape[1]) < lengths[:, None], 2] = np.nan if calls[30:] else -1
        return np.nansum(signal * log_posteriors, axis=(1, 2)), signal

    sequence = SequenceConfig(criterion="external", ce_smoothing=0.01)
    with pytest.raises(ExternalError, match="not finite for train"):
        train_sequence(
            data, tmp_path, sequence=sequence, loss=prefer_class_two, encoder=TINY, config=SHORT
        )
    first, second = read_manifest(tmp_path / "metrics.jsonl")
    assert second["train"]["cost"] < first["train"]["cost"] / 2


def test_errors_in_the_input_pipeline_come_out_as_they_were_raised(data, tmp_path):
    too_wide = transcript_automata(["a"] * 4, {"a": (("B",),)}, Topology(("A", "B")))
    with pytest.raises(ExternalError, match=r"automata for train.*emits class 2"):
        train_sequence(
            data,
            tmp_path,
            sequence=SequenceConfig(num_classes=2),
            automata=lambda _: too_wide,
            encoder=TINY,
            config=SHORT,
        )
    with pytest.raises(InputError, match="need each other"):
        train_sequence(data, tmp_path, sequence=SequenceConfig(criterion="external"))


def test_the_command_writes_all_forms_and_keeps_mismatches_out_of_training_data(trained, tmp_path):
    soundfile.write(tmp_path / "a.wav", speak("bad ab cd"), RATE)
    texts = {"../up": "bad ab cd", "number": "bad $6 cd", "unread": "bad ab cd ab"}
    write_manifest(
        tmp_path / "m.jsonl", [{"key": "a.wav", "id": k, "text": t} for k, t in texts.items()]
    )
    output = tmp_path / "out"
    result = run(
        "align", f"--model={trained}", f"--corpus={tmp_path}/m.jsonl", f"--output_dir={output}"
    )
    assert "in unread." in result.stderr and not (output / "failed.txt").read_text()
    mark = (output / "unmatched.ctm").read_text().split()
    assert [mark[0], *mark[4:]] == ["unread", "ab", "0.000", "skipped"]
    cuts = [utterance.text for utterance in read_corpus(output).splits["train"]]
    assert cuts == ["bad ab cd"] and list(read_keyed(output / "labels.ark")) == ["../up"]
    lines = [line.split() for line in (output / "words.ctm").read_text().splitlines()]
    assert lines[4][4:] == ["$6", "0.500"] and lines[4][2] == lines[1][2]
    lines = lines[:3]
    assert all(0.5 < float(line[5]) <= 1 for line in lines)
    path = output / "textgrids" / f"{safe_file_name('../up')}.TextGrid"
    words = textgrid.openTextgrid(str(path), False, reportingMode="error").getTier("words").entries
    assert [word.label for word in words] == [line[4] for line in lines] == ["bad", "ab", "cd"]
    assert [word.start for word in words] == [float(line[2]) for line in lines]
    labels = np.array(read_keyed(output / "labels.ark")["../up"].split(), int)
    names = (output / "classes.txt").read_text().split()[::2]
    assert "".join(names[label] for label in collapse(labels)) == "BADABCD"
    np.testing.assert_allclose([word.start for word in words], STARTS, atol=0.2)


def test_a_model_without_phones_aligns_by_letters(trained, tmp_path):
    both = load_model(trained)
    save_model(SpeechModel(both.frontend, both.encoder, {"any": both.heads["text"]}), tmp_path)
    alignment = Aligner(tmp_path).align(speak("bad ab cd"), "Bad, ab cd")
    assert [word.label for word in alignment.words] == ["Bad,", "ab", "cd"]
    assert "".join(letter.label for letter in alignment.phones) == "badabcd"
    np.testing.assert_allclose([word.start for word in alignment.words], STARTS, atol=0.2)
