"""Keeps channels that hold different speech apart, in a whole recording or a live one."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfasr._errors import InputError
from tfasr.formats.audio.channels import MOST_CHANNELS, ChannelSurvey
from tfasr.formats.audio.mixing import Mixer
from tfasr.formats.audio.reading import (
    AudioSource,
    array_source,
    channel_blocks,
    read_blocks,
    rereadable,
)
from tfasr.formats.transcripts.channel_results import merged
from tfasr.formats.transcripts.results import Transcript, Word
from tfasr.inference._listener import Listener

_LIVE_STEP_SECONDS = 0.128
_LIVE_LOOKAHEAD_STEPS = 4  # Enough to notice a second speaker before their first word is heard.
_LIVE_RECALL_SECONDS = 600


# Takes a channel and a word on it. Says whether the word was really said on another channel.
CrosstalkTest = Callable[[int, Word], bool]


class Channels(NamedTuple):
    """The mono blocks of each channel that is recognised by itself, or of the mix as channel 0."""

    blocks: dict[int, Iterator[np.ndarray]]
    is_crosstalk: CrosstalkTest | None = None


def split_channels(source: AudioSource, sample_rate: int) -> Channels:
    """The mix of a recording's channels or, if they hold different speech, each one."""
    source = rereadable(source)
    blocks = channel_blocks(source, sample_rate=sample_rate)
    first = next(blocks, np.zeros((0, 1), np.float32))
    blocks = itertools.chain([first], blocks)
    if not 1 < first.shape[1] <= MOST_CHANNELS:
        return Channels({0: map(Mixer(sample_rate).mix, blocks)})
    survey = ChannelSurvey(first.shape[1], sample_rate)
    for block in blocks:
        survey.add(block)
    source = replace(source, warns=False)  # The first reading has reported any damage.
    groups = {group[0]: group for group in survey.groups()}
    if len(groups) == 1:
        return Channels({0: read_blocks(source, sample_rate=sample_rate)})

    def mix_of(group: list[int]) -> Iterator[np.ndarray]:
        mixer = Mixer(sample_rate)
        for block in channel_blocks(source, sample_rate=sample_rate):
            yield mixer.mix(block[:, group])

    def is_crosstalk(channel: int, word: Word) -> bool:
        return survey.is_crosstalk(groups[channel], word.start, word.end)

    return Channels({channel: mix_of(group) for channel, group in groups.items()}, is_crosstalk)


@dataclass
class _Line:
    """A listener, the time at which it began, and the channels that it hears now."""

    listener: Listener
    start_seconds: float
    group: list[int]
    mixer: Mixer


class ChannelListener(Listener):
    """A `Listener` that also takes `[samples, channels]`.

    It mixes the channels until they have shown different speech, for which it looks half a second
    ahead. From then on each has its own listener, and each result is of one channel.
    """

    def __init__(
        self, listen: Callable[[], Listener], *, sample_rate: int, space: str, nbest: int
    ) -> None:
        self._listen = listen
        self._rate = sample_rate
        self._space = space
        self._nbest = nbest
        self._lines = {0: _Line(listen(), 0.0, [0], Mixer(sample_rate))}
        self._survey: ChannelSurvey | None = None
        self._waiting: np.ndarray | None = None
        self._surveyed: deque[np.ndarray] = deque()
        self._frames = 0
        self._is_apart = False
        self._has_heard_sound = False

    def accept(self, samples: np.ndarray) -> list[Transcript]:
        """Takes the next samples, and returns any results now final."""
        source = array_source(samples, self._rate)
        blocks = list(channel_blocks(source, sample_rate=self._rate))
        if not blocks:
            return []
        block = np.concatenate(blocks)
        channels = block.shape[1]
        if self._waiting is None:
            self._waiting = block[:0]
            if 1 < channels <= MOST_CHANNELS:
                self._survey = ChannelSurvey(channels, self._rate, _LIVE_RECALL_SECONDS)
        if channels != self._waiting.shape[1]:
            raise InputError(
                f"The recording began with {self._waiting.shape[1]} channels; got {channels}."
            )
        if self._survey is None:
            return self._lines[0].listener.accept(self._lines[0].mixer.mix(block))
        # Steps of one size keep the results independent of how the audio arrives.
        step = round(_LIVE_STEP_SECONDS * self._rate)
        self._waiting = np.concatenate([self._waiting, block])
        results = []
        while len(self._waiting) >= step:
            self._look_at(self._survey, self._waiting[:step])
            self._waiting = self._waiting[step:]
            if len(self._surveyed) > _LIVE_LOOKAHEAD_STEPS:
                results += self._advance(self._survey)
        return results

    def partial(self) -> str:
        """The text since the last final results. It may still change."""
        texts = (line.listener.partial() for line in self._lines.values())
        return self._space.join(filter(None, texts))

    def finish(self) -> list[Transcript]:
        """Ends the recording, and returns its last results."""
        if self._survey is None or self._waiting is None:
            return self._lines[0].listener.finish()
        if len(self._waiting):
            self._look_at(self._survey, self._waiting)
            self._waiting = self._waiting[:0]
        results = []
        while self._surveyed:
            results += self._advance(self._survey)
        for channel, line in self._lines.items():
            results += self._labelled(self._survey, channel, line.listener.finish())
        return sorted(results, key=lambda result: result.words[0].start if result.words else 0.0)

    def _look_at(self, survey: ChannelSurvey, block: np.ndarray) -> None:
        survey.add(block)
        self._regroup(survey)
        self._surveyed.append(block)

    def _advance(self, survey: ChannelSurvey) -> list[Transcript]:
        block = self._surveyed.popleft()
        self._frames += len(block)
        results = []
        for channel, line in self._lines.items():
            samples = line.mixer.mix(block[:, line.group])
            results += self._labelled(survey, channel, line.listener.accept(samples))
        return results

    def _regroup(self, survey: ChannelSurvey) -> None:
        """Channels that have been parted are never mixed again."""
        groups = survey.groups()
        if not self._is_apart and len(groups) == 1:
            # If the channels part later, this listener goes on with the one who spoke first.
            (line,) = self._lines.values()
            line.group = sorted(groups[0])
            if not self._has_heard_sound or len(survey.sounding()) > 1:
                self._lines = {survey.loudest(): line}
            self._has_heard_sound = bool(survey.sounding())
        elif len(groups) > len(self._lines):
            self._is_apart = True
            earlier = self._lines
            self._lines = {}
            for group in groups:
                known = [channel for channel in earlier if channel in group]
                for channel in known or group[:1]:
                    line = earlier.get(channel) or self._new_line()
                    line.group = group if len(known) < 2 else [channel]
                    line.mixer = Mixer(self._rate)
                    self._lines[channel] = line

    def _new_line(self) -> _Line:
        return _Line(self._listen(), self._frames / self._rate, [], Mixer(self._rate))

    def _labelled(
        self, survey: ChannelSurvey, channel: int, results: list[Transcript]
    ) -> list[Transcript]:
        """The results with times from the first sample and, unless they are of a mix, a channel."""
        if not results or not (self._is_apart or survey.sounding() == [channel]):
            return results
        line = self._lines[channel]
        offset = line.start_seconds

        def is_crosstalk(_: int, word: Word) -> bool:
            return survey.is_crosstalk(line.group, word.start, word.end)

        labelled = []
        for result in results:
            words = [
                word._replace(start=round(word.start + offset, 3), end=round(word.end + offset, 3))
                for word in result.words
            ]
            shifted = {channel: replace(result, words=words)}
            labelled.append(merged(shifted, self._space, self._nbest, is_crosstalk))
        return [result for result in labelled if result.words]
