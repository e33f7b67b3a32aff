"""Voice activity detection, live recognition, and the alignment of a long recording."""

import json
import select
import subprocess

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from tests.support import LEXICON, RATE, command_line, run, speak
from tfasr.decoding.segmenter import Segmenter
from tfasr.formats.corpora import read_corpus
from tfasr.inference import Aligner, Recognizer
from tfasr.inference._listener import SegmentingListener
from tfasr.inference.searcher import Detail


def recording(count, words=3):
    """The samples, and each utterance's text, start and end, with pauses of 1 to 3 s."""
    random, parts, utterances = np.random.default_rng(0), [], []
    for number in range(count):
        parts.append(random.normal(0, 0.003, random.integers(RATE, 3 * RATE)).astype("f"))
        start = sum(map(len, parts)) / RATE
        parts.append(speak(text := " ".join(random.choice(list(LEXICON), words)), number))
        utterances.append((text, start, start + len(parts[-1]) / RATE))
    return np.concatenate(parts), utterances


def in_pieces(listener, samples, size):
    pieces = np.split(samples, range(size, len(samples), size))
    return [result for piece in pieces for result in listener.accept(piece)] + listener.finish()


@pytest.mark.parametrize("gain", [1, 0.03])
def test_speech_is_found_at_any_level_and_in_pieces_of_any_size(gain):
    samples, utterances = recording(6)
    found = [in_pieces(Segmenter(RATE, len), gain * samples, n) for n in (77, 10**6)]
    for (start, speech), other, (_, first, last) in zip(*found, utterances, strict=True):
        assert start == other.start and np.array_equal(speech, other.samples)
        assert np.array_equal(speech, gain * samples[start : start + len(speech)])
        assert (
            -0.3 < start / RATE - first < 0.1 and -0.1 < (start + len(speech)) / RATE - last < 0.3
        )


@pytest.mark.parametrize("decibels", [30, 45])
def test_faint_speech_just_after_loud_speech_is_kept(decibels):
    loud, faint = 3 * speak("bad ab"), 3 * speak("cd ab bad") * 10 ** (-decibels / 20)
    samples = np.concatenate([loud, faint, np.zeros(2 * RATE, "f")])
    segments = in_pieces(Segmenter(RATE, len), samples, 1000)
    is_kept = np.zeros(len(samples), bool)
    for start, speech in segments:
        is_kept[start : start + len(speech)] = True
        assert np.abs(speech[-RATE // 100 :]).max() < 0.1 * faint.max()  # No word is cut in two.
    assert is_kept[np.abs(samples) > 0.5 * faint.max()].all()


def test_speech_under_a_loud_steady_tone_is_kept():
    samples, utterances = recording(2)
    tone = np.sin(2 * np.pi * 1000 * np.arange(len(samples)) / RATE).astype("f")
    segments = in_pieces(Segmenter(RATE, len), tone + 0.1 * samples, 1000)
    for (start, speech), (_, first, last) in zip(segments, utterances, strict=True):
        assert start / RATE < first + 0.15 and (start + len(speech)) / RATE > last - 0.15


def test_sound_without_a_pause_is_cut_where_the_network_says_and_none_is_lost():
    samples = np.tile(speak("bad")[1000:-1000], 170)
    found = in_pieces(Segmenter(RATE, lambda _: 20 * RATE), samples, 5000)
    assert [start for start, _ in found] == [0, 20 * RATE, 40 * RATE]
    assert np.array_equal(np.concatenate([speech for _, speech in found]), samples)


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_live_results_come_at_each_pause_with_the_words_of_the_whole_file(looks_ahead, trained):
    (samples, utterances), recognizer = recording(5), Recognizer(trained)

    def listener():
        parts = recognizer._network, recognizer._own_searcher, Detail(with_words=True)
        return SegmentingListener(*parts) if looks_ahead else recognizer.listen()

    results = in_pieces(listener(), samples, 801)
    assert [result.text for result in results] == [text for text, _, _ in utterances]
    for result, (_, start, end) in zip(results, utterances, strict=True):
        assert start < result.words[0].start < result.words[-1].end < end + 0.1
    assert " ".join(result.text for result in results) == recognizer.transcribe(samples)
    live, (text, _, end) = listener(), utterances[0]
    assert live.accept(samples[: int((end + 0.2) * RATE)]) == [] and live.partial() == text
    assert [result.text for result in live.finish()] == [text]
    assert live.finish() == [] and live.partial() == ""


@pytest.mark.slow
def test_standard_input_is_answered_while_it_is_still_open(trained, tmp_path):
    samples, utterances = recording(4)
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    content, command = (tmp_path / "a.wav").read_bytes(), ("transcribe", f"--model={trained}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command_line(*command, "--format=json", "-"), **pipes) as process:
        process.stdin.write(content[: (cut := 2 * int(RATE * utterances[2][1]))])
        assert select.select([process.stdout], [], [], 120)[0]
        lines = process.communicate(content[cut:], timeout=120)[0].splitlines()
    assert [json.loads(line)["text"] for line in lines] == [text for text, _, _ in utterances]


def test_a_book_is_aligned_around_its_mismatches_and_becomes_a_corpus(trained, tmp_path):
    samples, utterances = recording(20, words=6)
    soundfile.write(tmp_path / "book.wav", samples, RATE)
    sentences = [f'"{text.capitalize()}."' for text, _, _ in utterances]
    sentences[14] += " Zzz qqq xxx."
    del sentences[6]
    (tmp_path / "book.txt").write_text("\n\n".join(sentences))
    flags = f"--model={trained}", "--transcript=book.txt", "--output_dir=out"
    run("align", *flags, "book.wav", cwd=tmp_path)

    grid = textgrid.openTextgrid(tmp_path / "out/textgrids/book.TextGrid", False)
    words, marks = (grid.getTier(name).entries for name in ("words", "unmatched"))
    assert "Zzz qqq xxx." in [mark.label for mark in marks] and len(words) >= 19 * 6 - 3
    assert [mark for mark in marks if mark.start < utterances[6][2] and mark.end > utterances[6][1]]
    openings = [word.start for word in words if word.label[0] == '"']
    aligner, starts = Aligner(trained), []
    for text, start, end in utterances:
        alone = aligner.align(samples[int(start * RATE) : int(end * RATE)], text)
        starts.append(start + alone.words[0].start)
    assert sum(np.abs(np.array(starts) - time).min() < 0.1 for time in openings) >= 18
    cut = read_corpus(tmp_path / "out").splits["train"]
    assert " ".join(u.text for u in cut).split() == [word.label for word in words]
    assert Recognizer(trained).transcribe(cut[0].audio).split()[:6] == utterances[0][0].split()
