"""The network's outputs for each channel of a recording, and their search."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tfasr.audio.sources import AudioSource
from tfasr.decoding.pieces import Piece
from tfasr.formats.transcripts.channel_results import merged
from tfasr.formats.transcripts.results import Transcript, joined
from tfasr.inference._channels import Channels, CrosstalkTest, split_channels
from tfasr.inference.many import OnRead
from tfasr.inference.network import Network
from tfasr.inference.running_search import AnySearcher, results_of
from tfasr.inference.searcher import Detail


@dataclass(frozen=True)
class EncodedAudio:
    """The network's outputs for a recording. Get one from `Recognizer.encode`."""

    _model_digest: str
    _language: str | None
    _channels: Mapping[int, Iterable[Piece]]
    _is_crosstalk: CrosstalkTest | None


def pieces_by_channel(
    network: Network,
    source: AudioSource | np.ndarray,
    mean: Sequence[float],
    on_progress: Callable[[float], object],
    on_read: OnRead,
    *,
    find_speech: bool,
) -> tuple[dict[int, Iterator[Piece]], CrosstalkTest | None]:
    """The network runs only as the pieces are read. `on_progress` gets the seconds done."""
    model = network.model
    if isinstance(source, AudioSource) and model.takes_audio:
        channels = split_channels(source, model.inputs.rate)
    else:
        channels = Channels({0: network.blocks(source)})
    done = dict.fromkeys(channels.blocks, 0.0)

    def blocks_of(channel: int) -> Iterator[np.ndarray]:
        length = 0
        for block in channels.blocks[channel]:
            length += len(block)
            on_read(length / model.inputs.rate)
            yield block

    def pieces_of(channel: int) -> Iterator[Piece]:
        for piece in network.pieces(blocks_of(channel), mean, find_speech=find_speech):
            done[channel] = model.frame_seconds * piece.positions.max(initial=0)
            on_progress(sum(done.values()) / len(done))
            yield piece

    return {channel: pieces_of(channel) for channel in channels.blocks}, channels.is_crosstalk


def whole_result(audio: EncodedAudio, searcher: AnySearcher, detail: Detail) -> Transcript:
    """Searches each channel, and merges them."""
    if audio._is_crosstalk:  # Merging the channels needs the words' times.
        detail = detail._replace(with_words=True)
    results = {
        channel: joined(results_of(searcher, pieces, detail), searcher.space, detail.nbest)
        for channel, pieces in audio._channels.items()
    }
    if audio._is_crosstalk:
        return merged(results, searcher.space, detail.nbest, audio._is_crosstalk)
    return results[0]


def result_in_parts(
    audio: EncodedAudio, searcher: AnySearcher, detail: Detail
) -> Iterator[Transcript]:
    """Yields the consecutive parts of `whole_result`. Several channels come as one part."""
    if audio._is_crosstalk:
        return iter([whole_result(audio, searcher, detail)])
    return results_of(searcher, audio._channels[0], detail)
