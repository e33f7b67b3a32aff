"""A transducer that reads words off the pitch of synthetic syllables, with Parakeet's rules."""

import numpy as np

from tests.support.random_transducer import Pieces
from tfasr.config import DecodeConfig
from tfasr.families.parakeet import FAMILY
from tfasr.inference.network import Network
from tfasr.inference.running_search import results_of
from tfasr.inference.searcher import Detail
from tfasr.inference.searchers import new_searcher
from tfasr.model_store.info import HeadInfo, Inputs, ModelInfo, TransducerInfo

RATE, HOP = 16000, 1280
WORDS = ("do", "re", "mi", "fa", "so")
PITCHES = (100, 150, 200, 250, 300)


def speech(words, pause_seconds=0.08):
    """A syllable of 0.32 s for each word, with a pause after it."""
    times, parts = np.arange(4 * HOP) / RATE, []
    for word in words:
        phase = 2 * np.pi * np.cumsum(PITCHES[WORDS.index(word)] + 8 - 50 * times) / RATE
        vowel = sum(np.sin(number * phase) / number for number in range(1, 12))
        parts += [0.1 * vowel * np.hanning(len(times)) ** 0.5, silence(pause_seconds)]
    return np.concatenate(parts).astype("f")


def silence(seconds):
    return np.zeros(round(seconds * RATE), "f")


def with_hiss(*parts):
    samples = np.concatenate(parts)
    return samples + np.random.default_rng(0).normal(0, 1e-4, len(samples)).astype("f")


def random_words(count, seed=0):
    return np.random.default_rng(seed).choice(WORDS, count).tolist()


def spoken_classes(samples):
    """For each frame, the class of the word whose loudest frame it is, or else 0."""
    frames = np.pad(samples, (0, -len(samples) % HOP)).reshape(-1, HOP)
    levels = np.pad(frames.std(axis=1), 1)
    is_peak = (levels[1:-1] > 0.05) & (levels[1:-1] > levels[:-2]) & (levels[1:-1] >= levels[2:])
    hertz = np.abs(np.fft.rfft(frames, RATE)).argmax(axis=1)
    return is_peak * (1 + np.abs(hertz[:, None] - PITCHES).argmin(axis=1))


class Echo:
    """Emits each frame's class, and moves on by one frame."""

    durations, max_symbols_per_frame, state_width = (1,), 10, 1

    def __init__(self, certainty):
        self.certainty = certainty

    def predict(self, tokens, states):
        return np.zeros((len(tokens), 1), "f"), states

    def join(self, sums):
        logits = self.certainty * np.eye(1 + len(WORDS))[sums[:, 0].astype(int)]
        return np.hstack([logits, np.zeros((len(sums), 1))])


class StandIn:
    """An engine. `fault` gets each run's classes and the number of the run, and changes them."""

    def __init__(self, fault=lambda classes, run: classes, certainty=10):
        self.fault, self.certainty, self.seconds = fault, certainty, []

    def encode(self, signals, mean):
        outputs = []
        for samples in signals:
            classes = self.fault(spoken_classes(samples), len(self.seconds))
            outputs.append({"text": classes[:, None].astype("f")})
            self.seconds.append(len(samples) / RATE)
        return outputs

    def transducer(self, head):
        return Echo(self.certainty)

    def network(self, units=None):
        units = units or Pieces([f" {word}" for word in WORDS])
        head = HeadInfo(units, np.zeros(1), TransducerInfo(1, 0, (1,), 10, 1))
        model = ModelInfo(Inputs(RATE, HOP, 320, 24), {"text": head}, None, False)
        return Network(model, self, 1, FAMILY)

    def searcher(self, search="greedy"):
        return new_searcher(self.network(), DecodeConfig(search=search, head="text"))

    def words(self, samples, search="greedy"):
        results = results_of(self.searcher(search), self.network().pieces([samples]), Detail(True))
        return [word for result in results for word in result.words]
