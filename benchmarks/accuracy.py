"""A pretrained model's errors and confidences on one set, under each search.

Usage: python -m benchmarks.accuracy MODEL CORPUS english|basic [ARPA]

CORPUS is one Kaldi directory or manifest, and the next argument is the normaliser. With a language
model, the hotwords are chosen as in `benchmarks.words`. The network runs once.
"""

import dataclasses
import sys

import numpy as np

from benchmarks.harness import header, row
from benchmarks.words import area_and_calibration_error, choose_hotwords, errors, pairs
from tfasr.decoding import score
from tfasr.formats.corpora import read_corpus
from tfasr.formats.words import bare, without_punctuation
from tfasr.inference import Recognizer, stored_decode_config

model, corpus, normalizer = sys.argv[1:4]
arpa = sys.argv[4] if sys.argv[4:] else None
(utterances,) = read_corpus(corpus).splits.values()
texts = {utterance.id: utterance.text for utterance in utterances}
recognizer = Recognizer(model, threads=1)
encoded = {utterance.id: recognizer.encode(utterance.audio) for utterance in utterances}
stored = stored_decode_config(model)
beam = dataclasses.replace(stored, search="beam")
searches = {"Default": (recognizer, stored, []), "Beam": (recognizer, beam, [])}
hotwords = choose_hotwords(list(texts.values()), arpa) if arpa else []
if arpa:
    with_lm = Recognizer(model, lm=arpa, threads=1)
    searches["Hotwords"] = (recognizer, stored, hotwords)
    searches["Language model"] = (with_lm, with_lm.config, [])
    searches["Both"] = (with_lm, with_lm.config, hotwords)

header("Search", "WER, %", "Missed hotwords", "Other words' errors, as written, %", "AUC", "ECE")
for name, (chosen, config, favoured) in searches.items():
    results = {k: chosen.recognize(v, config=config, hotwords=favoured) for k, v in encoded.items()}
    wer = score(texts, {key: result.text for key, result in results.items()}, normalize=normalizer)
    aligned, chances = [], []
    for key, result in results.items():
        words = [word for word in result.words if bare(word.word)]
        aligned += pairs(without_punctuation(texts[key]), " ".join(bare(w.word) for w in words))
        chances += [word.confidence for word in words]
    is_right = np.array([wanted == found for wanted, found in aligned if found])
    figures = area_and_calibration_error(np.array(chances), is_right)
    row(name, wer.wer, *errors(aligned, hotwords), *figures)
