"""Runs the network on a whole recording, and on a long one segment by segment."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfasr.decoding.segmenter import Segment, Segmenter
from tfasr.inference._parallel import ordered_map
from tfasr.inference.engine import Outputs
from tfasr.inference.network import Network

_LONGEST_WHOLE_SECONDS = 36
_UNSURE_END_SECONDS = 1.0
_WEIGHT_OF_A_GAP_WITH_A_SPACE = 3
_LOG_PROB_IN_A_PAUSE = -30.0
_PAUSE_ROWS_AT_ONCE = 500


class EncodedSegment(NamedTuple):
    """The network's outputs, piece by piece, for a part of a recording."""

    start_seconds: float
    pieces: Iterable[Outputs]


def encoded_segments(
    network: Network, blocks: Iterator[np.ndarray], mean: Sequence[float], *, find_speech: bool
) -> Iterator[EncodedSegment]:
    """With `find_speech`, the pauses of a long recording are left out.

    They always are for a transducer, whose search cannot go on from one window into the next.
    """
    model = network.model
    find_speech = find_speech or model.heads[model.main_head].transducer is not None
    is_long, blocks = _peek(blocks, _LONGEST_WHOLE_SECONDS * model.inputs.rate)
    if not (is_long and find_speech and model.takes_audio and not model.can_stream):
        return iter([EncodedSegment(0.0, network.outputs(blocks, mean))])
    encode = functools.partial(encode_segment, network, mean=mean)
    return ordered_map(encode, _segments(new_segmenter(network), blocks), network.threads)


def encode_segment(
    network: Network, segment: Segment, mean: Sequence[float] = ()
) -> EncodedSegment:
    """Runs the network on one segment."""
    start_seconds = segment.start / network.model.inputs.rate
    return EncodedSegment(start_seconds, list(network.outputs([segment.samples], mean)))


def recording_log_probs(
    network: Network, head: str, blocks: Iterator[np.ndarray]
) -> Iterator[np.ndarray]:
    """`Network.frame_log_probs` for a whole recording. A pause that is left out gets blanks."""
    rows_per_second = network.rows_per_frame(head) / network.model.frame_seconds
    blank = np.full(network.model.heads[head].units.num_classes, _LOG_PROB_IN_A_PAUSE, np.float32)
    blank[0] = 0.0
    rows = 0
    for start_seconds, pieces in encoded_segments(network, blocks, (), find_speech=False):
        start = round(start_seconds * rows_per_second)
        while rows < start:
            count = min(start - rows, _PAUSE_ROWS_AT_ONCE)
            yield np.tile(blank, (count, 1))
            rows += count
        for outputs in pieces:
            log_probs = network.frame_log_probs(head, outputs)
            yield log_probs[max(rows - start, 0) :]  # A segment's last frame may reach into this.
            start += len(log_probs)
            rows = max(rows, start)


def new_segmenter(network: Network) -> Segmenter:
    """Where the audio has no pause, as in noise, the network says where to cut."""
    model, choose_cut = network.model, functools.partial(_between_words, network)
    # A transducer that is given a word or two by themselves may go on to invent a sentence.
    prefers_long = model.heads[model.main_head].transducer is not None
    return Segmenter(model.inputs.rate, choose_cut, prefers_long=prefers_long)


def _segments(segmenter: Segmenter, blocks: Iterable[np.ndarray]) -> Iterator[Segment]:
    for block in blocks:
        yield from segmenter.accept(block)
    yield from segmenter.finish()


def _between_words(network: Network, samples: np.ndarray) -> int:
    """The sample in the middle of the longest gap between symbols in the second half."""
    model, head = network.model, network.model.main_head
    pieces = (network.frame_log_probs(head, piece) for piece in network.outputs([samples]))
    best = np.concatenate([log_probs.argmax(axis=1) for log_probs in pieces])
    hop = model.inputs.hop / network.rows_per_frame(head)
    spellings = np.array(model.heads[head].units.spellings)[best]
    begins_word = np.char.startswith(spellings, " ") & (np.diff(best, prepend=0) != 0)
    is_symbol = (best != 0) & (spellings != " ")
    first, end = len(best) // 2, len(best) - round(_UNSURE_END_SECONDS * model.inputs.rate / hop)
    marks = np.array([first, *(first + np.flatnonzero(is_symbol[first:end])), end])
    has_space = np.diff(np.cumsum(begins_word)[marks]) > 0
    widest = np.argmax(np.diff(marks) * np.where(has_space, _WEIGHT_OF_A_GAP_WITH_A_SPACE, 1))
    return int((marks[widest] + marks[widest + 1] + 1) * hop / 2)


def _peek(blocks: Iterator[np.ndarray], samples: int) -> tuple[bool, Iterator[np.ndarray]]:
    """Whether there are more than so many samples, and all the blocks."""
    first, count = [], 0
    for block in blocks:
        first.append(block)
        count += len(block)
        if count > samples:
            break
    return count > samples, itertools.chain(first, blocks)
