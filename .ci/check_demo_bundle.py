"""Checks a bundle of the demo model under the small install, through the commands.

Usage: python check_demo_bundle.py FOLDER

FOLDER holds `bundle` and the recipe's `results.json`, and receives the outputs.
"""

import json
import os
import re
import sys
from pathlib import Path

import soundfile
from check_small_install import run

import tfasr

# The installed copy, which tfasr_import needs too.
CORPUS = Path(tfasr.__file__).with_name("recipes") / "demo"
MOST_WER_DIFFERENCE = 0.3
MOST_USEFUL_WER = 15.0


def cut_test_set() -> dict[str, str]:
    """Writes each test utterance into `audio`, and their texts, which it returns, to `ref.txt`."""
    Path("audio").mkdir()
    texts, recordings = {}, {}
    for entry in map(json.loads, (CORPUS / "test.jsonl").read_text().splitlines()):
        name = entry["audio_filepath"]
        if name not in recordings:
            recordings[name] = soundfile.read(CORPUS / name, dtype="float32")
        samples, rate = recordings[name]
        start, length = round(entry["offset"] * rate), round(entry["duration"] * rate)
        soundfile.write(f"audio/{entry['id']}.wav", samples[start : start + length], rate, "FLOAT")
        texts[entry["id"]] = entry["text"]
    Path("ref.txt").write_text("".join(f"{key} {text}\n" for key, text in texts.items()))
    return texts


def check_error_rate() -> None:
    Path("hyp.txt").write_text(run("transcribe", "--model=bundle", "audio"))
    summary = run("score", "--ref=ref.txt", "--hyp=hyp.txt", "--errors=")
    found = float(re.findall(r"WER ([\d.]+)%", summary)[0])
    wanted = json.loads(Path("results.json").read_text())["wer"]
    print(f"WER {found:.2f}% under the small install, and {wanted:.2f}% in the recipe.")
    assert abs(found - wanted) <= MOST_WER_DIFFERENCE and found <= MOST_USEFUL_WER


def check_times_and_subtitles(key: str, text: str) -> None:
    """The utterance must be one that the model gets right."""
    audio = f"audio/{key}.wav"
    words = json.loads(run("transcribe", "--model=bundle", "--format=json", audio))["words"]
    run("align", "--model=bundle", "--text=ref.txt", "--output_dir=aligned", audio)
    aligned = Path("aligned/words.ctm").read_text().splitlines()
    for word, line in zip(words, aligned, strict=True):
        assert 0 <= word["start"] < word["end"] <= soundfile.info(audio).duration + 0.01
        start, duration = map(float, line.split()[2:4])
        assert start < word["end"] and word["start"] < start + duration, (word, line)
    for _ in range(2):  # The second run compares its settings with those of the first.
        run("transcribe", "--model=bundle", "--format=srt", "--output_dir=subtitles", audio)
    cue = Path(f"subtitles/{key}.srt").read_text()
    assert re.fullmatch(rf"1\n[\d:,]+ --> [\d:,]+\n{text}\s+", cue), cue


def check_hotwords(key: str) -> None:
    """The utterance must hold `seven`, which the new language model lacks."""
    Path("sentences.txt").write_text("zero one two three four\nfive six eight nine oh\n")
    Path("hotwords.txt").write_text("seven\n")
    run("lm", "--text=sentences.txt", "--output=lm.arpa")
    run("export", "--model=bundle", "--format=bundle", "--output=copy")
    arguments = "--model=copy", "--lm=lm.arpa", "--open_vocabulary=false", f"audio/{key}.wav"
    assert "seven" not in run("transcribe", *arguments).split()
    assert "seven" in run("transcribe", "--hotwords=hotwords.txt", *arguments).split()


def main() -> None:
    os.chdir(sys.argv[1])
    texts = cut_test_set()
    check_error_rate()
    heard = Path("hyp.txt").read_text().splitlines()
    key = next(k for k, text in texts.items() if f"{k} {text}" in heard and "seven" in text)
    check_times_and_subtitles(key, texts[key])
    check_hotwords(key)


if __name__ == "__main__":
    main()
