"""Whether the prompts that Whisper's users write harm a result, and whether their terms help.

Usage: python -m benchmarks.prompts MODEL KALDI_DIR [COUNT]

Each prompt is read as tfasr_serve reads it and, for comparison, with every word as a hotword.
"""

import sys
from pathlib import Path

from benchmarks.harness import header, row
from tfasr.decoding import score
from tfasr.formats.corpora.kaldi import read_wav_scp
from tfasr.formats.text import read_keyed
from tfasr.inference import Recognizer
from tfasr.serving._hotwords import terms_of

SENTENCES = (
    "Hello, welcome to my lecture. Well, yes, I think so. Umm, let me think, like, hmm. The "
    "following is a talk by Anna from Oslo about what she and her team have done with Kubernetes."
)
RARE_WORD_LETTERS = 8

model, folder, *count = sys.argv[1:]
recognizer = Recognizer(model, threads=1)
sources = list(read_wav_scp(Path(folder, "wav.scp"), allow_pipes=False).items())
sources = sources[:: max(len(sources) // int(count[0]), 1)] if count else sources
encoded = {key: recognizer.encode(source) for key, source in sources}
texts = read_keyed(Path(folder, "text"))
references = {key: texts[key] for key in encoded}
plain = {key: recognizer.transcribe(audio) for key, audio in encoded.items()}
keys = list(plain)
long_words = {key: [w for w in texts[key].split() if len(w) >= RARE_WORD_LETTERS] for key in keys}
prompts = {
    "Sentences about another subject": dict.fromkeys(keys, SENTENCES),
    "The result for the recording before": {k: plain[keys[n - 1]] for n, k in enumerate(keys)},
    "A list of the long words that are spoken": {k: ", ".join(long_words[k]) for k in keys},
}


def errors(hypotheses: dict[str, str]) -> int:
    return score(references, hypotheses, normalize="english").errors


def errors_with(hotwords: dict[str, list[str]]) -> int:
    return errors({k: recognizer.transcribe(encoded[k], hotwords=hotwords[k]) for k in keys})


print(f"{len(keys)} recordings, {sum(len(text.split()) for text in references.values())} words.\n")
header("Prompt", "Errors", "Errors if every word is a hotword")
row("None", errors(plain), "")
for name, prompt in prompts.items():
    terms = {key: terms_of(prompt[key]) for key in keys}
    words = {key: prompt[key].split() for key in keys}
    row(name, errors_with(terms), errors_with(words))
