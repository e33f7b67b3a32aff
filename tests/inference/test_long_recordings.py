"""Live recognition, and the alignment of a long recording."""

import json
import select
import subprocess

import numpy as np
import pytest
import soundfile
from praatio import textgrid

from tests.support.commands import command_line, run
from tests.support.tone_corpus import LEXICON, RATE, speak
from tfasr.formats.corpora import read_corpus
from tfasr.inference import Aligner, Recognizer
from tfasr.inference._windowed_listener import WindowedListener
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


@pytest.mark.parametrize("looks_ahead", [False, True])
def test_live_results_come_at_each_pause_with_the_words_of_the_whole_file(looks_ahead, trained):
    (samples, utterances), recognizer = recording(5), Recognizer(trained)

    def listener():
        parts = recognizer._network, recognizer._own_searcher, Detail(with_words=True)
        return WindowedListener(*parts, lambda r: r, None) if looks_ahead else recognizer.listen()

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
