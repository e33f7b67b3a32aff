"""The fields of a transcription request, as OpenAI's API names them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfasr.serving._errors import invalid

_FORMATS_WITHOUT_TIMES = ("json", "text")
_FORMATS = (*_FORMATS_WITHOUT_TIMES, "srt", "vtt", "verbose_json")
_GRANULARITIES = ("segment", "word")

Fields = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Options:
    """`language` is only repeated in the reply."""

    response_format: str
    granularities: Sequence[str]
    is_streamed: bool
    prompt: str
    keywords: Sequence[str]
    language: str

    @property
    def needs_times(self) -> bool:
        """Whether the reply holds more than the text."""
        return self.response_format not in _FORMATS_WITHOUT_TIMES


def read_options(fields: Fields) -> Options:
    """Other fields, such as `model` and `temperature`, are accepted and change nothing."""
    granularities = fields.get("timestamp_granularities", ["segment"])
    if not set(granularities) <= set(_GRANULARITIES):
        raise invalid("timestamp_granularities", "A timestamp granularity is segment or word.")
    options = Options(
        response_format=_choice(fields, "response_format", _FORMATS),
        granularities=granularities,
        is_streamed=_choice(fields, "stream", ("false", "true")) == "true",
        prompt=_last(fields, "prompt"),
        keywords=fields.get("keywords", []),
        language=_last(fields, "language"),
    )
    if "word" in granularities and options.response_format != "verbose_json":
        raise invalid("timestamp_granularities", "Word times need response_format=verbose_json.")
    if options.is_streamed and options.needs_times:
        raise invalid("stream", "stream=true goes with response_format=json or text.")
    return options


def _last(fields: Fields, name: str) -> str:
    return fields.get(name, [""])[-1]


def _choice(fields: Fields, name: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    value = _last(fields, name).strip().lower() or choices[0]
    if value not in choices:
        raise invalid(name, f"`{name}` must be one of {', '.join(choices)}.")
    return value
