"""Each scenario has a system recognise some recordings, and returns its figures by name."""

import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.real_life import recordings
from benchmarks.real_life.channels import channels
from benchmarks.real_life.material import LANGUAGES, OTHER_LANGUAGES, Clip, Material
from tfasr.decoding import score
from tfasr.inference import Transcript

# Takes samples, and `language` and `hotwords` by keyword.
System = Callable[..., Transcript]
Figures = dict[str, float]

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SENTENCES_IN_A_FILE = 12
_CLIPS_OF_A_LANGUAGE = 25


def dictation(material: Material, system: System) -> Figures:
    """Sentences with a pause of 1.5 s inside, alone and joined with 0.5 s between them."""
    random = np.random.default_rng(0)
    clips = [
        Clip(recordings.with_pause(samples, 1.5, random), text)
        for samples, text in material.sentences(48, 3, 8, seed=1)
    ]
    alone = [system(samples).text for samples, _ in clips]
    whole = broken = 0
    references, texts = [], []
    for first in range(0, len(clips), _SENTENCES_IN_A_FILE):
        group = slice(first, first + _SENTENCES_IN_A_FILE)
        file = _joined(clips[group], [0.5] * _SENTENCES_IN_A_FILE)
        references.append(file.text)
        texts.append(system(file.samples).text)
        for own, in_file in zip(alone[group], _split_as(alone[group], texts[-1]), strict=True):
            whole += not _has_break(own)
            broken += _has_break(in_file) and not _has_break(own)
    return {
        "WER alone": word_error_rate([clip.text for clip in clips], alone),
        "WER in a file": word_error_rate(references, texts),
        "sentences broken, %": 100 * broken / max(whole, 1),
    }


def lectures(material: Material, system: System) -> Figures:
    """One speaker who hardly pauses, so that windows must be cut inside sentences."""
    files = [
        Clip(
            recordings.without_pauses(np.concatenate([c.samples for c in clips])),
            " ".join(c.text for c in clips),
        )
        for clips in material.chapters(4, 12)
    ]
    texts = [system(file.samples).text for file in files]
    return {
        "WER": word_error_rate([file.text for file in files], texts),
        "sentence ends": sum(len(re.findall(r"[.?!] ", text)) for text in texts),
    }


def levels(material: Material, system: System) -> Figures:
    """Sentences up to 25 dB apart: in pairs, and in long files with pauses of 0.1 to 5 s."""
    random = np.random.default_rng(0)
    clips = [
        Clip(samples * np.float32(10 ** random.uniform(-1.25, 0)), text)
        for samples, text in material.sentences(60, 2, 12, seed=2)
    ]
    pairs = [
        _joined([Clip(a.samples / a.samples.std() / 10, a.text), _quiet(b)], [0, 0])
        for a, b in zip(clips[:20:2], clips[1:20:2], strict=True)
    ]
    gaps = np.exp(random.uniform(np.log(0.1), np.log(5), len(clips)))
    files = [_joined(clips[n : n + 20], gaps[n : n + 20]) for n in range(0, len(clips), 20)]
    return {
        "WER alone": _wer_of(clips, system),
        "WER in pairs, the second 25 dB down": _wer_of(pairs, system),
        "WER in a file": _wer_of(files, system),
    }


def calls(material: Material, system: System) -> Figures:
    """Telephone calls, against rough transcripts."""
    return {"WER": _wer_of(list(material.calls()), system)}


def meetings(material: Material, system: System) -> Figures:
    """English meetings. They have the times of speech, but no transcript."""
    results = [(system(samples), turns) for samples, turns in material.meetings()]
    words = " ".join(result.text for result, _ in results).split()
    figures = {"words": len(words), "words not in ASCII": sum(not w.isascii() for w in words)}
    missed = outside = 0
    for result, turns in results:
        middles = np.array([(word.start + word.end) / 2 for word in result.words])
        is_inside = (turns[:, :1] - 0.3 <= middles) & (middles <= turns[:, 1:] + 0.3)
        missed += (~is_inside.any(axis=1) & (np.diff(turns)[:, 0] >= 1)).sum()
        outside += (~is_inside.any(axis=0)).sum()
    if any(result.words for result, _ in results):
        figures |= {"turns of 1 s without a word": missed, "words outside all turns": outside}
    return figures


def digits(material: Material, system: System) -> Figures:
    """Single digits over the telephone, and as they were cut."""
    random = np.random.default_rng(0)
    clips = [(str(d), recordings.over_telephone(s, random)) for _, d, s in material.digits()]
    tight = [recordings.resampled_from_telephone(samples) for _, _, samples in material.digits()]

    def recognized(**options: object) -> list[list[str]]:
        return [_as_digits(system(samples, **options).text) for _, samples in clips]

    def percent_right(found: list[list[str]]) -> float:
        return 100 * np.mean([words == [d] for words, (d, _) in zip(found, clips, strict=True)])

    english, favoured = recognized(language="en"), recognized(language="en", hotwords=DIGITS)
    gained = sum(len(b) > max(len(a), 1) for a, b in zip(english, favoured, strict=True))
    return {
        "right, %": percent_right(recognized()),
        "right with the language, %": percent_right(english),
        "right with hotwords too, %": percent_right(favoured),
        "clips that gain a word by hotwords": gained,
        "tightly cut clips without text": sum(not system(samples).text for samples in tight),
    }


def pins(material: Material, system: System) -> Figures:
    """Four digits of one speaker, 0.25 s apart, with the language named."""
    random, right, longer = np.random.default_rng(0), [], 0
    for _, group in itertools.groupby(material.digits(), key=lambda clip: clip[0]):
        clips = list(group)
        for _ in range(16):
            chosen = [clips[number] for number in random.integers(len(clips), size=4)]
            samples = np.concatenate([np.pad(samples, (0, 2000)) for _, _, samples in chosen])
            text = system(recordings.over_telephone(samples, random), language="en").text
            right.append(_as_digits(text) == [str(digit) for _, digit, _ in chosen])
            longer += len(_as_digits(text)) > 4
    return {"right, %": 100 * np.mean(right), "with over four words, %": 100 * longer / len(right)}


def languages(material: Material, system: System) -> Figures:
    """Clips of one sentence from Common Voice."""
    figures, is_named = {}, []
    for language in LANGUAGES:
        clips = material.common_voice(language, _CLIPS_OF_A_LANGUAGE)
        results = [system(samples) for samples, _ in clips]
        texts = [result.text for result in results]
        figures[f"WER {language}"] = word_error_rate([clip.text for clip in clips], texts, "basic")
        is_named += [getattr(result, "language", None) == language for result in results]
    mean = np.mean(list(figures.values()))
    return figures | {"mean WER": mean, "language right, %": 100 * np.mean(is_named)}


def named_languages(material: Material, system: System) -> Figures:
    """The same clips, with their language named."""
    rates = [
        _wer_of(material.common_voice(code, _CLIPS_OF_A_LANGUAGE), system, "basic", language=code)
        for code in LANGUAGES
    ]
    return {"mean WER": np.mean(rates)}


def other_languages(material: Material, system: System) -> Figures:
    """Clips in languages that Parakeet does not know."""
    clips = [c for code in OTHER_LANGUAGES[material.part] for c in material.common_voice(code, 10)]
    is_marked = [getattr(system(samples), "language", "") is None for samples, _ in clips]
    return {"marked, %": 100 * np.mean(is_marked)}


def changes_of_language(material: Material, system: System) -> Figures:
    """Sentences in English and in another language by turns, 0.3 s apart."""
    english = iter(material.common_voice("en", 24))
    clips, files = [], []
    for language in ("de", "fr", "pl", "it"):
        others = material.common_voice(language, 6)
        turns = [clip for other in others for clip in (next(english), other)]
        turns = [Clip(recordings.trimmed(samples), text) for samples, text in turns]
        clips += turns
        files += [_joined(turns[:2], [0.3] * 2), _joined(turns[2:], [0.3] * 10)]
    texts = [system(file.samples).text for file in files]
    found = [
        part
        for number, text in enumerate(texts)
        for part in _split_as([c.text for c in clips[_turns_of_file(number)]], text)
    ]
    rates = [
        word_error_rate([clip.text], [text], "basic")
        for clip, text in zip(clips, found, strict=True)
    ]
    return {
        "WER alone": _wer_of(clips, system, "basic"),
        "WER in a file": word_error_rate([file.text for file in files], texts, "basic"),
        "sentences of 48 that are mostly wrong": sum(rate > 60 for rate in rates),
    }


def noise(material: Material, system: System) -> Figures:
    """Noise by itself, and short turns with noise 20 dB below them."""
    noises, turns = material.noises(), material.sentences(24, 2, 4, seed=3)
    samples, _ = recordings.turns_in_noise([turn.samples for turn in turns], noises)
    return {
        "words in noise alone": sum(len(system(clip).text.split()) for clip in noises),
        "WER of turns in noise": _wer_of([Clip(samples, " ".join(t.text for t in turns))], system),
    }


SCENARIOS = (
    dictation,
    lectures,
    levels,
    calls,
    meetings,
    digits,
    pins,
    languages,
    named_languages,
    other_languages,
    changes_of_language,
    noise,
    channels,
)


def _turns_of_file(number: int) -> slice:
    """Each language has a file of two sentences, and then one of ten."""
    first = 12 * (number // 2)
    return slice(first + 2, first + 12) if number % 2 else slice(first, first + 2)


def _joined(clips: Sequence[Clip], gaps: Sequence[float]) -> Clip:
    samples = recordings.joined([clip.samples for clip in clips], gaps)
    return Clip(samples, " ".join(clip.text for clip in clips))


def _quiet(clip: Clip) -> Clip:
    """25 dB below a standard deviation of 0.1."""
    return Clip(clip.samples / clip.samples.std() / 178, clip.text)


def word_error_rate(
    references: Sequence[str], texts: Sequence[str], normalizer: str = "english"
) -> float:
    """Returns the WER in percent, after one of Whisper's normalisers."""
    keyed = ({str(n): text for n, text in enumerate(side)} for side in (references, texts))
    return score(*keyed, normalize=normalizer).wer


def _wer_of(
    clips: Sequence[Clip], system: System, normalizer: str = "english", **options: object
) -> float:
    texts = [system(samples, **options).text for samples, _ in clips]
    return word_error_rate([clip.text for clip in clips], texts, normalizer)


def _split_as(sentences: Sequence[str], text: str) -> list[str]:
    """Divides a text into the parts that best match the sentences."""

    def plain(word: str) -> str:
        return re.sub(r"\W", "", word.lower())

    owners = [number for number, sentence in enumerate(sentences) for _ in sentence.split()]
    wanted, words = " ".join(sentences).split(), text.split()
    parts: list[list[str]] = [[] for _ in sentences]
    for edit in Levenshtein.opcodes(list(map(plain, wanted)), list(map(plain, words))):
        for step, word in enumerate(words[edit.dest_start : edit.dest_end]):
            position = edit.src_start if edit.tag == "insert" else edit.src_start + step
            parts[owners[min(position, len(owners) - 1)]].append(word)
    return [" ".join(part) for part in parts]


def _has_break(sentence: str) -> bool:
    """Whether a sentence seems to end before its last word."""
    return bool(re.search(r"(?<!Mr)(?<!Mrs)(?<!St)[.?!] ", sentence))


def _as_digits(text: str) -> list[str]:
    """The words of a text, with a numeral for each digit."""
    words = re.findall(r"\d|[^\W\d]+", text.lower())
    return [str(DIGITS.index(word)) if word in DIGITS else word for word in words]
