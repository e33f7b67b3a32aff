"""Aligns transcripts with recordings, under a model."""

import logging
import math
import pathlib
from collections.abc import Iterable, Iterator

import numpy as np

from tfasr._errors import Failures, InputError, some_of
from tfasr._storage import PathLike
from tfasr.audio.opening import stated_seconds
from tfasr.audio.sources import Audio
from tfasr.decoding.alignment import align_transcript, timed_alignment, written_words
from tfasr.formats.lexicon import chosen_lexicon
from tfasr.formats.transcripts.aligned import Alignment
from tfasr.formats.transcripts.alignments import writing_alignments
from tfasr.inference.frame_searcher import graph_scores
from tfasr.inference.loading import load_network
from tfasr.model_store.graphs import read_decoder
from tfasr.model_store.locating import locate_model
from tfasr.units.pronouncing import log_guesses

_LOG = logging.getLogger(__name__)

_MAX_SECONDS = 36_000.0
_LABELS_PER_SECOND = 100
_LABEL_FRAME_MS = 25  # As Kaldi's frames, so that labels.ark matches its features.
_SECONDS_BETWEEN_REPORTS = 600


class Aligner:
    """Aligns transcripts by the phone head of a model or, if it has none, by its letters.

    Recordings may last hours, and their transcripts may be as written, and wrong in places.

    Args:
        model: A model directory, a bundle, or a name on the Hugging Face Hub.
        lexicon: Pronunciations, in place of those that the model was trained with.
        max_seconds: Longer recordings are refused.
        extra_lexicon: More words and variants, beside those of the lexicon.
        tolerant: Whether words are checked against the speech. Set it to False only for texts that
            you know to be right: words are then forced into place, even where the model does not
            recognise them.
        engine, threads: As for `Recognizer`.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        lexicon: PathLike | None = None,
        max_seconds: float = _MAX_SECONDS,
        extra_lexicon: PathLike | None = None,
        tolerant: bool = True,
        engine: str = "auto",
        threads: int = 0,
    ) -> None:
        model = locate_model(model, trainable=engine == "keras")
        self._network = load_network(model, engine=engine, threads=threads)
        self._model = self._network.model
        self._max_seconds = max_seconds
        words = self._lexicon = chosen_lexicon(self._model.lexicon, lexicon, extra_lexicon)
        self._head = self._model.head_for_alignment(uses_lexicon=bool(words))
        self._units = self._model.heads[self._head].units.with_lexicon(words)
        if self._units.topology is None or not (words or self._units.writes_words):
            raise InputError(f"Aligning with {model} needs a text head, or phones and a --lexicon.")
        if not self._model.takes_audio:
            raise InputError(
                f"{model} takes Kaldi's features, but the aligner needs a model of audio."
            )
        self._topology, self._tolerant = self._units.topology, tolerant is not False
        is_hmm = self._topology.kind == "hmm"
        self._prior_scale = read_decoder(model).config.prior_scale if is_hmm else 0.0

    def align(self, audio: Audio | np.ndarray, text: str) -> Alignment:
        """Aligns `text` with a file, or with samples at the model's rate.

        A text that differs from the speech is no error: the result's `unmatched` says where.

        Raises:
            InputError: if the audio cannot be read, or is a file of over `max_seconds`.
        """
        model, rate = self._model, self._model.inputs.rate
        limit = math.inf if isinstance(audio, np.ndarray) else self._max_seconds
        if not isinstance(audio, np.ndarray) and stated_seconds(audio) > limit:
            raise _too_long(limit)
        blocks = _Limited(self._network.blocks(audio), limit, rate)
        network, head = self._network, self._head
        scores = (
            graph_scores(model.heads[head], log_probs, self._prior_scale)
            for log_probs in network.frame_log_probs(head, blocks)
        )
        words = written_words(text, self._units)
        hop = model.inputs.hop // network.head(head).rows_per_frame
        found = align_transcript(scores, words, self._units, hop / rate, tolerant=self._tolerant)
        # An output frame is centred on every stride-th input frame.
        usual_geometry = rate * _LABEL_FRAME_MS // 1000, rate // _LABELS_PER_SECOND
        size, shift = model.inputs.feature_geometry or usual_geometry
        starts = shift * np.arange(max(1 + (blocks.count - size) // shift, 1))
        return timed_alignment(
            found,
            [word.text for word in words],
            output_frames=(starts + hop // 2) // hop,
            step_seconds=shift / rate,
            seconds=blocks.count / rate,
            space=" " if self._units.spaced else "",
        )

    def write(
        self, utterances: Iterable[tuple[str, Audio, str]], output_dir: PathLike
    ) -> list[str]:
        """Aligns each `(id, audio, text)`, and writes all forms. Returns the ids that failed."""
        return list(self._write(utterances, pathlib.Path(output_dir)).reasons)

    def _write(
        self, utterances: Iterable[tuple[str, Audio, str]], folder: pathlib.Path
    ) -> Failures:
        failures, count = Failures(), 0
        differing, without_labels = [], []
        utterances = list(utterances)
        with writing_alignments(folder, {key: audio for key, audio, _ in utterances}) as writer:
            for key, audio, text in utterances:
                with failures.attempt(key):
                    alignment = self.align(audio, text)
                    writer.add(key, audio, alignment)
                    count += 1
                    if alignment.unmatched:
                        differing.append(key)
                    if not alignment.is_whole:
                        without_labels.append(key)
            reasons = failures.reasons
            if not count:
                first = next((f" {key}: {reason}" for key, reason in reasons.items()), "")
                raise InputError(f"Nothing could be aligned.{first}")
            writer.finish(self._class_names(), reasons)
        _LOG.info("Aligned %d utterances.", count)
        if self._lexicon:
            log_guesses(self._lexicon)
        if differing:
            _LOG.warning(
                "Speech and transcript differ, as %s says, in %s.",
                folder / "unmatched.ctm",
                some_of(differing),
            )
        if without_labels:
            _LOG.warning(
                "labels.ark leaves out %s, for a mismatch or a word without phones.",
                some_of(without_labels),
            )
        if reasons:
            _LOG.warning("Not aligned, as %s says: %s.", folder / "failed.txt", some_of(reasons))
        return failures

    def _class_names(self) -> list[str]:
        topology = self._topology
        names = ["<blank>" if topology.kind == "ctc" else "<sil>"]
        for symbol in topology.symbols:
            states, name = range(topology.num_states), "".join(symbol.split()) or "<space>"
            names += [name + f"_{n}" * (len(states) > 1) for n in states]
        return names


def align_all(
    aligner: Aligner, utterances: Iterable[tuple[str, Audio, str]], folder: pathlib.Path
) -> None:
    """As `Aligner.write`, but an utterance that failed is an error once the others are done."""
    aligner._write(utterances, folder).check()


class _Limited:
    """Counts the samples of the blocks that pass, and refuses too many."""

    def __init__(self, blocks: Iterator[np.ndarray], max_seconds: float, rate: int) -> None:
        self._blocks, self._max_seconds, self._rate, self.count = blocks, max_seconds, rate, 0

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self._blocks:
            period = _SECONDS_BETWEEN_REPORTS * self._rate
            if (self.count + len(block)) // period > self.count // period:
                _LOG.info("Read %d minutes.", (self.count + len(block)) // (60 * self._rate))
            self.count += len(block)
            if self.count > self._max_seconds * self._rate:
                raise _too_long(self._max_seconds)
            yield block


def _too_long(max_seconds: float) -> InputError:
    return InputError(f"It is longer than {max_seconds:g} s. Split it, or raise --max_seconds.")
