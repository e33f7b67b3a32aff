"""The real Parakeet on recordings that have tripped it up."""

import csv
import dataclasses
import io
import os
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile

from benchmarks.real_life.material import Material
from tests.support.commands import run
from tfasr.decoding import score
from tfasr.formats import read_audio
from tfasr.inference import Recognizer

RATE = 16000
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@pytest.fixture(scope="module")
def parakeet(real_parakeet):
    return Recognizer(real_parakeet)


@pytest.fixture(scope="module")
def public():
    if not (folder := os.environ.get("TFASR_REAL_LIFE")):
        pytest.skip("set TFASR_REAL_LIFE to the data folder of benchmarks.real_life")
    return Path(folder)


@pytest.fixture(scope="module")
def librispeech(public):
    folder = public / "test-clean"
    return lambda key: read_audio(next(folder.glob(f"*/*/{key}.*")), sample_rate=RATE)


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 3e-4, round(seconds * RATE)).astype("f")


def joined(clips, seconds):
    return np.concatenate([part for clip in clips for part in (clip, hiss(seconds))])


def over_telephone(shared, *names):
    clips = [np.pad(soundfile.read(shared / f"digits/{name}.wav")[0], (0, 2000)) for name in names]
    samples = np.pad(np.concatenate(clips), (3200, 2000))
    samples += np.random.default_rng(0).normal(0, 0.002 * np.abs(samples).max(), len(samples))
    soundfile.write(file := io.BytesIO(), samples, 8000, "ULAW", format="WAV")
    return file.getvalue()


def as_digits(text):
    words = re.findall(r"\d|[^\W\d]+", text.lower())
    return [str(DIGITS.index(word)) if word in DIGITS else word for word in words]


def common_voice(shared, language, count):
    clips = sorted((shared / f"corpora/common_voice_{language}/clips").iterdir())[:count]
    return [read_audio(path, sample_rate=RATE) for path in clips]


def with_pauses(shared, librispeech, recording):
    with (shared / "faults/speech/pauses.tsv").open() as file:
        rows = [
            row for row in csv.DictReader(file, delimiter="\t") if row["recording"] == recording
        ]
    return [
        np.insert(
            librispeech(row["utterance"]), int(row["sample"]), hiss(float(row["pause_seconds"]))
        )
        for row in rows
    ]


def errors(reference, text):
    return score({"a": reference}, {"a": text}, normalize="basic").errors


def test_a_pause_inside_a_sentence_seldom_ends_it(parakeet, shared, librispeech):
    clips = with_pauses(shared, librispeech, "pause")
    ends = np.cumsum([len(clip) / RATE + 0.5 for clip in clips])
    words = parakeet.recognize(joined(clips, 0.5)).words
    is_broken = []
    for number, clip in enumerate(clips):
        own = " ".join(w.word for w in words if np.searchsorted(ends, w.start + 0.2) == number)
        if not re.search(r"[.?!] ", parakeet.transcribe(clip)):
            is_broken.append(bool(re.search(r"[.?!] ", own)))
    assert len(is_broken) >= 8 and np.mean(is_broken) <= 1 / 3


def test_no_words_are_invented_at_cuts(parakeet, shared, librispeech):
    clips = with_pauses(shared, librispeech, "invented")
    alone, text = " ".join(map(parakeet.transcribe, clips)), parakeet.transcribe(joined(clips, 0.5))
    assert errors(alone, text) == 0


def test_the_calls_score_at_most_15_5_percent(parakeet, public):
    calls = [call for part in ("dev", "test") for call in Material(public, part).calls()]
    references = {str(number): call.text for number, call in enumerate(calls)}
    texts = {str(number): parakeet.transcribe(call.samples) for number, call in enumerate(calls)}
    assert score(references, texts, normalize="english").wer <= 15.5


def test_an_english_meeting_stays_in_english(parakeet, public):
    excerpts = [samples for samples, _ in Material(public, "test").meetings()]
    result = parakeet.recognize(np.concatenate(excerpts))
    assert result.language == "en" and result.text.isascii()


def test_a_named_language_holds_any_speech_to_its_script(parakeet, shared):
    russian = shared / "faults/speech/ru_hedgehog.flac"
    assert not re.search("[\u0370-\u04ff]", parakeet.transcribe(russian, language="en"))


def test_a_clean_sentence_gets_the_words_of_the_bare_network(parakeet, shared):
    network = parakeet._network
    for clip in common_voice(shared, "en", 8):
        outputs = network.run(clip)
        bare = network.head().piece(outputs, np.arange(len(outputs["text"])), ())
        assert parakeet.transcribe(clip).split() == [word.text for word in bare.words]


def test_a_named_language_makes_telephone_digits_english(parakeet, shared):
    names = [f"{digit}_{speaker}_4" for digit in range(10) for speaker in ("george", "jackson")]
    results = [parakeet.recognize(over_telephone(shared, name), language="en") for name in names]
    assert all(result.text.isascii() for result in results)
    assert sum(as_digits(r.text) == [name[0]] for r, name in zip(results, names, strict=True)) >= 16


@pytest.mark.parametrize("name", ["1_lucas_0", "1_lucas_2"])
def test_a_word_that_is_cut_tightly_has_text(parakeet, shared, name):
    for language in (None, "en"):
        text = parakeet.transcribe(shared / f"digits/{name}.wav", language=language)
        assert as_digits(text) == ["1"]


@pytest.mark.parametrize("language", [None, "en"])
@pytest.mark.parametrize("pin", ["5312", "9581", "2608", "7457"])
def test_a_pin_gains_no_digit(parakeet, shared, pin, language):
    audio = over_telephone(shared, *(f"{digit}_jackson_1" for digit in pin))
    assert as_digits(parakeet.transcribe(audio, language=language)) == list(pin)


@pytest.mark.parametrize("name", ["9_lucas_0", "0_lucas_0", "7_lucas_0"])
@pytest.mark.parametrize("language", [None, "en"])
def test_hotwords_add_no_digit_at_the_greatest_weight(parakeet, shared, name, language):
    config = dataclasses.replace(parakeet.config, hotword_weight=3)
    for audio in (shared / f"digits/{name}.wav", over_telephone(shared, name)):
        text = parakeet.transcribe(audio, hotwords=DIGITS, config=config, language=language)
        assert as_digits(text) == [name[0]]


@pytest.mark.parametrize("name", ["el_21366370", "el_20578122"])
def test_faint_sound_beside_a_sentence_gets_no_words(parakeet, shared, name):
    result = parakeet.recognize(shared / f"faults/speech/{name}.mp3")
    assert result.language == "el" and not re.search("[a-z]", result.text.lower())


def test_an_unknown_token_never_vanishes(parakeet, shared):
    assert "ёжик" in parakeet.transcribe(shared / "faults/speech/ru_hedgehog.flac")


@pytest.mark.parametrize(("name", "date"), [("de_bis", "31. Dezember"), ("de_ab", "15. März")])
def test_no_cue_ends_at_an_ordinal(parakeet, shared, name, date):
    cues = parakeet.recognize(shared / f"faults/speech/{name}.flac").formatted("srt", name)
    assert any(date in " ".join(cue.split()) for cue in cues.split("\n\n"))


def test_a_change_of_language_loses_no_sentence(parakeet, shared):
    russian = read_audio(shared / "faults/speech/ru_hedgehog.flac", sample_rate=RATE)
    for other in (russian, common_voice(shared, "de", 1)[0]):
        for english in common_voice(shared, "en", 2):
            for clips in ([english, other], [other, english]):
                alone = " ".join(map(parakeet.transcribe, clips))
                text = parakeet.transcribe(joined(clips, 0.3))
                assert errors(alone, text) <= 0.2 * len(alone.split()), (alone, text)


def test_the_command_counts_the_files_in_a_language_that_the_model_lacks(real_parakeet, shared):
    corpora = shared / "corpora"
    paths = [
        max((corpora / f"common_voice_{code}/clips").iterdir()) for code in ("de", "ja", "twi")
    ]
    done = run("transcribe", f"--model={real_parakeet}", "--format=json", *paths)
    assert re.findall(r'"language": ([^,]+),', done.stdout) == ['"de"', "null", "null"]
    assert "In 2 of 3 recordings" in done.stderr
