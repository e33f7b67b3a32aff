"""Usage: python -m benchmarks.real_life.grammars MODEL DATA dev|test [--peer] [SCENARIO...]

Measures recognition under a grammar, with no language named. DATA is as for `benchmarks.real_life`.
Make choices on `dev`, and score `test` once. With `--peer`, PocketSphinx's English model runs in
place of MODEL.
"""

import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable

import numpy as np

from benchmarks.real_life import recordings
from benchmarks.real_life.command import parsed_arguments, print_figures
from benchmarks.real_life.material import RATE, Material
from benchmarks.real_life.scenarios import DIGITS, Figures
from tfasr.inference import Recognizer

# Takes samples and the text of a grammar, and returns the words that are not `[unk]`.
System = Callable[[np.ndarray, str], list[str]]

KEYWORDS = (
    *("again", "always", "before", "father", "great", "heart", "house", "light", "little"),
    *("morning", "mother", "never", "night", "nothing", "people", "something", "water", "woman"),
    *("world", "young"),
)
_KEYWORD_SENTENCES = {"dev": 60, "test": 260}
# The log10 of PocketSphinx's threshold, for each phone of a keyword. Of -2, -1, 0 and 2, this
# makes the fewest errors on `dev`.
_PEER_THRESHOLD_FOR_A_PHONE = 2.0


def digit_grammar(count: int, digits: tuple[str, ...] = DIGITS) -> str:
    """Returns JSGF for so many digits."""
    rules = f"public <number> = {'<digit> ' * count};\n<digit> = {' | '.join(digits)};"
    return f"#JSGF V1.0;\ngrammar number;\n{rules}\n"


def digits(material: Material, system: System) -> Figures:
    """Single digits over the telephone, and under a grammar of only the other nine."""
    random = np.random.default_rng(0)
    clips = [(DIGITS[d], recordings.over_telephone(s, random)) for _, d, s in material.digits()]
    right = [system(samples, digit_grammar(1)) == [digit] for digit, samples in clips]
    rejected = [
        not system(samples, digit_grammar(1, tuple(d for d in DIGITS if d != digit)))
        for digit, samples in clips
    ]
    return {"clips": len(clips), "right": sum(right), "rejected by the other nine": sum(rejected)}


def pins(material: Material, system: System) -> Figures:
    """Four digits of one speaker, 0.25 s apart."""
    random, right = np.random.default_rng(0), []
    speakers = [list(group) for _, group in itertools.groupby(material.digits(), lambda c: c[0])]
    for clips in speakers:
        for _ in range(32 // len(speakers)):
            chosen = [clips[number] for number in random.integers(len(clips), size=4)]
            samples = np.concatenate([np.pad(samples, (0, 2000)) for _, _, samples in chosen])
            found = system(recordings.over_telephone(samples, random), digit_grammar(4))
            right.append(found == [DIGITS[digit] for _, digit, _ in chosen])
    return {"PINs": len(right), "right": sum(right)}


def rejection(material: Material, system: System) -> Figures:
    """Other speech and noise, under the grammar of one digit."""
    sentences = [clip.samples for clip in material.sentences(40, 1, 4, seed=5)]
    kinds = {
        "sentences": sentences,
        "first 0.6 s of sentences": [
            np.pad(recordings.trimmed(samples)[: RATE * 6 // 10], RATE // 2)
            for samples in sentences
        ],
        "German sentences": [clip.samples for clip in material.common_voice("de", 15)],
        "noises": material.noises(),
    }
    figures: Figures = {}
    for kind, clips in kinds.items():
        figures[kind] = len(clips)
        figures[f"{kind} rejected"] = sum(not system(clip, digit_grammar(1)) for clip in clips)
    return figures


def keywords(material: Material, system: System) -> Figures:
    """Twenty keywords in LibriSpeech. Each is counted within its utterance, whatever its time."""
    clips = material.sentences(_KEYWORD_SENTENCES[material.part], 2, 20, seed=2)
    spoken = misses = false_alarms = 0
    for samples, text in clips:
        said = Counter(word for word in text.lower().split() if word in KEYWORDS)
        found = Counter(system(samples, "\n".join([*KEYWORDS, "[unk]"])))
        spoken += said.total()
        misses += (said - found).total()
        false_alarms += (found - said).total()
    hours = sum(len(samples) for samples, _ in clips) / RATE / 3600
    return {
        "minutes": 60 * hours,
        "keywords spoken": spoken,
        "misses": misses,
        "false alarms": false_alarms,
        "misses an hour": misses / hours,
        "false alarms an hour": false_alarms / hours,
    }


def cost(material: Material, recognizer: Recognizer) -> Figures:
    """The median CPU time of a call on a short sentence, without and with 1,000 phrases."""
    clips = material.sentences(12, 1, 3, seed=6)
    words = " ".join(clip.text for clip in material.sentences(150, 2, 20, seed=7)).split()
    random = np.random.default_rng(0)
    starts = random.integers(len(words) - 4, size=999)
    others = [" ".join(words[start : start + 4]) for start in starts]
    recognizer.transcribe(clips[0].samples, grammar=others)  # This loads what all grammars share.
    times: dict[str, list[float]] = {}
    for samples, text in clips:
        recognizer.transcribe(samples, language="en")  # The first run of each length is slower.
        calls = {
            "plain": {},
            "language": {"language": "en"},
            "new": {"grammar": [*others, text]},
            "again": {"grammar": [*others, text]},
        }
        for name, options in calls.items():
            start = time.process_time()
            recognizer.transcribe(samples, **options)
            times.setdefault(name, []).append(1000 * (time.process_time() - start))
    plain, language, new, again = map(np.array, times.values())
    return {
        "ms of a plain call": np.median(plain),
        "ms that the language adds": np.median(language - plain),
        "ms that a new grammar adds to that": np.median(new - language),
        "ms that a known grammar adds to that": np.median(again - language),
    }


def own_system(recognizer: Recognizer) -> System:
    """Returns tfasr."""

    def recognize(samples: np.ndarray, grammar: str) -> list[str]:
        text = recognizer.transcribe(samples.astype(np.float32), grammar=grammar)
        return [word for word in text.split() if word != "[unk]"]

    return recognize


def peer_system() -> System:
    """Returns PocketSphinx: its grammar search for JSGF, and its keyword search for a list."""
    import pocketsphinx

    decoder = pocketsphinx.Decoder(lm=None, samprate=RATE, loglevel="FATAL")
    known: set[str] = set()

    def add(grammar: str) -> None:
        if grammar.startswith("#JSGF"):
            decoder.add_jsgf_string(grammar, grammar)
            return
        with tempfile.NamedTemporaryFile("w") as file:
            for word in grammar.split()[:-1]:
                power = _PEER_THRESHOLD_FOR_A_PHONE * len(decoder.lookup_word(word).split())
                print(f"{word} /{10**power:e}/", file=file, flush=True)
            decoder.add_kws(grammar, file.name)

    def recognize(samples: np.ndarray, grammar: str) -> list[str]:
        if grammar not in known:
            add(grammar)
            known.add(grammar)
        decoder.activate_search(grammar)
        decoder.start_utt()
        decoder.process_raw((samples.clip(-1, 1) * 32767).astype("<i2").tobytes(), full_utt=True)
        decoder.end_utt()
        return decoder.hyp().hypstr.split() if decoder.hyp() else []

    return recognize


def main() -> None:
    scenarios = {scenario.__name__: scenario for scenario in (digits, pins, rejection, keywords)}
    arguments = parsed_arguments(__doc__)
    if arguments.peer:
        system = peer_system()
    else:
        recognizer = Recognizer(arguments.model, threads=1)
        system = own_system(recognizer)
        scenarios["cost"] = lambda material, _: cost(material, recognizer)
    print_figures(arguments, scenarios, system)


if __name__ == "__main__":
    main()
