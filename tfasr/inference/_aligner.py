"""Forced alignment."""

import itertools
import logging
import math
import pathlib
import re
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.formats._alignments import Alignment, writing_alignments
from tfasr.formats._audio import Audio, stated_seconds
from tfasr.formats._lexicon import chosen_lexicon
from tfasr.formats._times import Interval
from tfasr.formats._words import bare, without_markers
from tfasr.frontend._features import frame_geometry
from tfasr.inference._forcing import Path, force
from tfasr.inference._graphs import read_decoder
from tfasr.inference._listener import speech_finder
from tfasr.inference._long_alignment import Mismatch, align_long
from tfasr.inference._network import LogProbs, Network, joined, peek
from tfasr.inference._searcher import graph_scores, head_for_words
from tfasr.models._directory import load_speech_model
from tfasr.units._units import Variants

_LOG = logging.getLogger(__name__)


_MAX_SECONDS = 36_000.0
_LONGEST_EXACT_SECONDS = 60
_UNTRANSCRIBED = "<untranscribed>"
_AFTER_A_DASH = re.compile(r"(?<=\w)(--+|\.\.\.|[\u2013\u2014\u2026])(?=\S)")


class _NoAlignment(InputError):
    """The audio was read, but the transcript cannot be laid on it."""


class Aligner:
    """Aligns transcripts by the phone head of a model or, if it has none, by its letters.

    Args:
        model: A model directory.
        lexicon: Pronunciations, in place of those that the model was trained with.
        max_seconds: Longer recordings are refused.
        extra_lexicon: More words and variants, beside those of the lexicon.
        tolerant: Whether a transcript may differ from its recording here and there. By default it
            may if that lasts over a minute; otherwise every word is forced into place.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        lexicon: PathLike | None = None,
        max_seconds: float = _MAX_SECONDS,
        extra_lexicon: PathLike | None = None,
        tolerant: bool | None = None,
    ) -> None:
        self._model = load_speech_model(model)
        self._network, self._max_seconds = Network(self._model), max_seconds
        words = self._lexicon = chosen_lexicon(self._model.lexicon, lexicon, extra_lexicon)
        self._head = head_for_words(self._model, uses_lexicon=bool(words))
        self._units = self._model.heads[self._head].units.with_lexicon(words)
        if self._units.topology is None or not (words or self._units.writes_words):
            raise InputError(f"Aligning with {model} needs a text head, or phones and a --lexicon.")
        if self._model.frontend.signal_shape:
            raise InputError(
                f"{model} takes Kaldi's features, but the aligner needs a model of audio."
            )
        self._topology, self._tolerant = self._units.topology, tolerant
        is_hmm = self._topology.kind == "hmm"
        self._prior_scale = read_decoder(model).config.prior_scale if is_hmm else 0.0

    def align(self, audio: Audio | np.ndarray, text: str) -> Alignment:
        """The best path of `text` through a file, or through samples at the model's rate."""
        model, rate = self._model, self._model.frontend.rate
        limit = math.inf if isinstance(audio, np.ndarray) else self._max_seconds
        if not isinstance(audio, np.ndarray) and stated_seconds(audio) > limit:
            raise _too_long(limit)
        blocks = _Limited(self._network.blocks(audio), limit, rate)
        is_long, samples = peek(iter(blocks), _LONGEST_EXACT_SECONDS * rate)
        is_tolerant = is_long if self._tolerant is None else self._tolerant
        words, variants = self._words(text, is_tolerant)
        mismatches: list[Mismatch] = []
        if is_tolerant and any(variants):
            path, mismatches = align_long(self._speech(samples), variants, self._units)
            if not (path.words >= 0).any():
                raise _NoAlignment("No part of the transcript was heard in the audio.")
        else:
            path = self._forced(samples, words, variants)

        # An output frame is centred on every stride-th input frame.
        size, shift = (
            model.frontend.geometry if model.frontend.frame_shape else frame_geometry(rate)
        )
        starts = shift * np.arange(max(1 + (blocks.count - size) // shift, 1))
        frames = (starts + model.hop // 2) // model.hop
        if is_tolerant:  # The recording may go on after its speech.
            path = Path(*(np.append(v, pause) for v, pause in zip(path, (0, -1, -1), strict=True)))
        path = Path(*(values[np.minimum(frames, len(values) - 1)] for values in path))
        return Alignment(
            *self._intervals(path, words, shift / rate),
            path.classes.astype(np.int32),
            seconds := blocks.count / rate,
            [self._marked(mismatch, words, seconds) for mismatch in mismatches],
        )

    def write(
        self, utterances: Iterable[tuple[str, Audio, str]], output_dir: PathLike
    ) -> list[str]:
        """Aligns each `(id, audio, text)`, and writes all forms. Returns the ids that failed."""
        return self._write(utterances, pathlib.Path(output_dir))[0]

    def _write(
        self, utterances: Iterable[tuple[str, Audio, str]], folder: pathlib.Path
    ) -> tuple[list[str], Failures]:
        """The ids that failed, and among them the failures to read or write a file."""
        failures, misfits, count = Failures(), {}, 0
        with writing_alignments(folder) as writer:
            for key, audio, text in utterances:
                with failures.attempt(key):
                    try:
                        writer.add(key, audio, self.align(audio, text))
                        count += 1
                    except _NoAlignment as error:
                        misfits[key] = str(error)
            reasons = misfits | failures.reasons
            if not count:
                first = next((f" {key}: {reason}" for key, reason in reasons.items()), "")
                raise InputError(f"Nothing could be aligned.{first}")
            writer.finish(self._class_names(), reasons)
        _LOG.info("Aligned %d utterances.", count)
        if self._lexicon:
            self._lexicon.log_guesses()
        if reasons:
            _LOG.warning("Not aligned, as %s says: %s.", folder / "failed.txt", some_of(reasons))
        return list(reasons), failures

    def _words(self, text: str, is_tolerant: bool) -> tuple[list[str], list[Variants]]:
        """The words as written, and the ways to say each. Lone punctuation is left out."""
        text = _AFTER_A_DASH.sub(r"\1 ", without_markers(text))
        if is_tolerant and not self._units.spaced:
            text = re.sub(r"(?=\w)", " ", text)
        said = [(word, self._variants(word)) for word in text.split()]
        said = [(word, variants) for word, variants in said if variants or bare(word)]
        return [word for word, _ in said], [variants for _, variants in said]

    def _variants(self, word: str) -> Variants:
        variants = self._units.pronunciations(word)
        if self._units.writes_words and "-" in bare(word):  # Most models write it as two words.
            variants += self._units.pronunciations(word.replace("-", " "))
        return tuple(dict.fromkeys(variants))

    def _forced(
        self, blocks: Iterable[np.ndarray], words: list[str], variants: list[Variants]
    ) -> Path:
        if missing := [word for word, ways in zip(words, variants, strict=True) if not ways]:
            lacks = "The model cannot spell" if self._units.writes_words else "The lexicon lacks"
            raise _NoAlignment(f"{lacks} {some_of(missing)}.")
        scores = self._scores(joined(self._network.outputs(blocks)))
        try:
            path = force(scores, variants, self._units)
        except tf.errors.InvalidArgumentError:
            raise _NoAlignment(
                "It is too long. Split it, or raise TFASR_MAX_TRELLIS_CELLS."
            ) from None
        if path is None:
            raise _NoAlignment("The audio is too short for the transcript.")
        return path

    def _speech(self, blocks: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """The first frame and the scores of each stretch of speech."""
        finder, hop = speech_finder(self._network, self._head), self._model.hop
        for block in itertools.chain(blocks, [None]):
            for start, samples in finder.finish() if block is None else finder.accept(block):
                yield (
                    -(-start // hop),
                    self._scores(self._network.log_probs(samples[-start % hop :])),
                )

    def _scores(self, log_probs: LogProbs) -> np.ndarray:
        return graph_scores(self._model, self._head, log_probs[self._head], self._prior_scale)

    def _intervals(
        self, path: Path, words: list[str], step: float
    ) -> tuple[list[Interval], list[Interval]]:
        """The words and the phones. Within a word, CTC's blanks belong to the phone before them."""
        timed, phones = list[Interval](), list[Interval]()
        for word, frames in zip(words, path.frames_of_words(len(words)), strict=True):
            if len(frames):
                firsts = frames[np.diff(path.symbols[frames], prepend=-1) != 0]
                times = (step * np.append(firsts, frames[-1] + 1)).tolist()
                symbols = (path.classes[firsts] - 1) // self._topology.num_states
                timed.append(Interval(word, times[0], times[-1]))
                phones += map(
                    Interval, [self._topology.symbols[k] for k in symbols], times, times[1:]
                )
        return timed, phones

    def _marked(self, mismatch: Mismatch, words: list[str], seconds: float) -> Interval:
        label = (" " * self._units.spaced).join(words[n] for n in mismatch.words)
        step, frames = self._model.frame_seconds, mismatch.frames
        start = min(step * frames.start, max(seconds - step, 0))
        end = min(step * max(frames.stop, frames.start + 1), seconds)
        return Interval(label or _UNTRANSCRIBED, float(start), float(end))

    def _class_names(self) -> list[str]:
        topology = self._topology
        names = ["<blank>" if topology.kind == "ctc" else "<sil>"]
        for symbol in topology.symbols:
            states = range(topology.num_states)
            names += [(symbol.strip() or "<space>") + f"_{n}" * (len(states) > 1) for n in states]
        return names


def align_all(
    aligner: Aligner, utterances: Iterable[tuple[str, Audio, str]], folder: pathlib.Path
) -> None:
    """As `Aligner.write`, but a file that cannot be read is an error once the others are done."""
    aligner._write(utterances, folder)[1].check()


class _Limited:
    """Counts the samples of the blocks that pass, and refuses too many."""

    def __init__(self, blocks: Iterator[np.ndarray], max_seconds: float, rate: int) -> None:
        self._blocks, self._max_seconds, self._rate, self.count = blocks, max_seconds, rate, 0

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self._blocks:
            self.count += len(block)
            if self.count > self._max_seconds * self._rate:
                raise _too_long(self._max_seconds)
            yield block


def _too_long(max_seconds: float) -> _NoAlignment:
    return _NoAlignment(f"It is longer than {max_seconds:g} s. Split it, or raise --max_seconds.")
