"""Keeps channels that hold different speech apart, in a whole recording or a live one."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfasr._errors import InputError
from tfasr.audio.channels import MOST_CHANNELS, ChannelSurvey
from tfasr.audio.mixing import Mixer
from tfasr.audio.opening import rereadable
from tfasr.audio.reading import channel_blocks, mixed_blocks, survey_channels, warn_of_left_out
from tfasr.audio.sources import AudioSource, array_source
from tfasr.formats.transcripts.channel_results import merged
from tfasr.formats.transcripts.results import Transcript, Word
from tfasr.inference._listener import Listener

_LIVE_STEP_SECONDS = 0.2
_LIVE_BACKLOG_SECONDS = 3  # A channel that turns out to hold speech is recognised from so far back.
_LIVE_RECALL_SECONDS = 600


# Takes a channel and a word on it. Says whether the word was really said on another channel.
CrosstalkTest = Callable[[int, Word], bool]


class Channels(NamedTuple):
    """The mono blocks of each channel that is recognised by itself, or of the mix as channel 0."""

    blocks: dict[int, Iterator[np.ndarray]]
    is_crosstalk: CrosstalkTest | None = None


def split_channels(source: AudioSource, sample_rate: int) -> Channels:
    """Returns the mix of the channels with speech or, if their speech differs, each one."""
    source = rereadable(source)
    blocks = channel_blocks(source, sample_rate=sample_rate)
    first = next(blocks, np.zeros((0, 1), np.float32))
    blocks = itertools.chain([first], blocks)
    if not 1 < first.shape[1] <= MOST_CHANNELS:
        return Channels({0: map(Mixer(sample_rate).mix, blocks)})
    survey = survey_channels(source, blocks, first.shape[1], sample_rate)
    groups = {group[0]: group for group in survey.groups()}
    mixes = {
        channel: mixed_blocks(source, group, sample_rate=sample_rate)
        for channel, group in groups.items()
    }
    if len(mixes) == 1:
        return Channels({0: mixes.popitem()[1]})

    def is_crosstalk(channel: int, word: Word) -> bool:
        return survey.is_crosstalk(groups[channel], word.start, word.end)

    return Channels(mixes, is_crosstalk)


@dataclass
class ChannelStream:
    """The live recognition of one group of channels.

    Attributes:
        group: The channels that it mixes now.
        start: Its first sample, counted from the start of the recording.
        position: The first sample that it has not had yet.
    """

    listener: Listener
    mixer: Mixer
    group: list[int]
    start: int
    position: int


class ChannelListener(Listener):
    """A `Listener` that also takes `[samples, channels]`.

    It mixes the channels with speech until they have shown different speech, which delays it by up
    to half a second. From then on each has its own listener, and each result is of one channel.
    """

    def __init__(
        self, listen: Callable[[], Listener], *, sample_rate: int, space: str, nbest: int
    ) -> None:
        self._listen = listen
        self._rate = sample_rate
        self._space = space
        self._nbest = nbest
        # By the channel that its results name.
        self._streams = {0: ChannelStream(listen(), Mixer(sample_rate), [0], 0, 0)}
        self._survey: ChannelSurvey | None = None
        self._samples: np.ndarray | None = None  # The backlog, and what awaits the survey.
        self._first_sample = 0  # Where `_samples` begin in the recording.
        self._final_until: dict[int, int] = {}  # By channel, the sample at which its results end.
        self._has_had_sound = False
        self._is_apart = False

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        """Takes the next samples, and returns any results now final."""
        source = array_source(samples, self._rate)
        blocks = list(channel_blocks(source, sample_rate=self._rate))
        if not blocks:
            return []
        block = np.concatenate(blocks)
        channels = block.shape[1]
        if self._samples is None:
            self._samples = block[:0]
            if 1 < channels <= MOST_CHANNELS:
                self._streams[0].group = list(range(channels))
                self._survey = ChannelSurvey(
                    channels, self._rate, _LIVE_STEP_SECONDS, _LIVE_RECALL_SECONDS
                )
        if channels != self._samples.shape[1]:
            raise InputError(
                f"The recording began with {self._samples.shape[1]} channels; got {channels}."
            )
        if self._survey is None:
            return self._streams[0].listener.accept(self._streams[0].mixer.mix(block))
        # Acting on each step of the survey keeps the results independent of how the audio arrives.
        results = []
        for piece in np.split(block, range(self._survey.step, len(block), self._survey.step)):
            self._samples = np.concatenate([self._samples, piece])
            surveyed = self._survey.surveyed
            self._survey.add(piece)
            if self._survey.surveyed > surveyed:
                results += self._advance(self._survey)
        return results

    def partial(self) -> str:
        """The text since the last final results. It may still change."""
        texts = (stream.listener.partial() for stream in self._streams.values())
        return self._space.join(filter(None, texts))

    def committed(self) -> str:
        """Returns the start of `partial` that will not change.

        With several channels that is nothing, since any of them may yet be left out.
        """
        return "" if self._survey else self._streams[0].listener.committed()

    def finish(self) -> list[Transcript]:
        """Ends the recording, and returns its last results."""
        if self._survey is None:
            return self._streams[0].listener.finish()
        surveyed = self._survey.surveyed
        self._survey.finish()
        results = self._advance(self._survey) if self._survey.surveyed > surveyed else []
        for channel, stream in self._streams.items():
            results += self._labelled(self._survey, channel, stream.listener.finish())
        warn_of_left_out(self._survey, "the live audio")
        return sorted(results, key=lambda result: result.words[0].start if result.words else 0.0)

    def _advance(self, survey: ChannelSurvey) -> list[Transcript]:
        """Gives each stream its samples, as far as they have been surveyed."""
        assert self._samples is not None
        if survey.has_sound:
            self._regroup(survey.groups())
        results = []
        for channel, stream in self._streams.items():
            first, end = stream.position - self._first_sample, survey.surveyed - self._first_sample
            mix = stream.mixer.mix(self._samples[first:end, stream.group])
            stream.position = survey.surveyed
            results += self._labelled(survey, channel, stream.listener.accept(mix))
        backlog_start = max(0, survey.surveyed - _LIVE_BACKLOG_SECONDS * self._rate)
        self._samples = self._samples[backlog_start - self._first_sample :]
        self._first_sample = backlog_start
        return results

    def _regroup(self, groups: list[list[int]]) -> None:
        """Starts a stream for each new group, and abandons those whose channels are left out."""
        # Before the first sound the stream had all channels, with any steady noise in them.
        earlier = self._streams if self._has_had_sound else {}
        self._has_had_sound = True
        self._streams = {}
        for group in groups:
            known = [channel for channel in earlier if channel in group]
            for channel in known or group[:1]:
                stream = earlier.get(channel) or self._new_stream(channel)
                # Channels that have been parted are never mixed again.
                members = sorted(group) if len(known) < 2 else [channel]
                if members != stream.group:
                    stream.group, stream.mixer = members, Mixer(self._rate)
                self._streams[channel] = stream
        self._is_apart |= len(self._streams) > 1

    def _new_stream(self, channel: int) -> ChannelStream:
        start = max(self._first_sample, self._final_until.get(channel, 0))
        return ChannelStream(self._listen(), Mixer(self._rate), [], start, start)

    def _labelled(
        self, survey: ChannelSurvey, channel: int, results: list[Transcript]
    ) -> list[Transcript]:
        """The results with times from the first sample and, unless they are of a mix, a channel."""
        stream = self._streams[channel]
        offset = stream.start / self._rate

        def is_crosstalk(_: int, word: Word) -> bool:
            has_others = len(self._streams) > 1
            return has_others and survey.is_crosstalk(stream.group, word.start, word.end)

        labelled = []
        for result in results:
            words = [
                word._replace(start=round(word.start + offset, 3), end=round(word.end + offset, 3))
                for word in result.words
            ]
            end = round(words[-1].end * self._rate) if words else stream.position
            self._final_until |= dict.fromkeys(stream.group, min(end, stream.position))
            shifted = replace(result, words=words)
            if words and (self._is_apart or len(stream.group) == 1):
                shifted = merged({channel: shifted}, self._space, self._nbest, is_crosstalk)
            labelled.append(shifted)
        return [result for result in labelled if result.text]
