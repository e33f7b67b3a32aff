"""The fields of a transcription request, as OpenAI's API names them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tfasr._errors import InputError
from tfasr.decoding.languages import checked_language
from tfasr.inference import Recognizer
from tfasr.serving._errors import invalid

_FORMATS_WITHOUT_TIMES = ("json", "text")
_FORMATS = (*_FORMATS_WITHOUT_TIMES, "srt", "vtt", "verbose_json")
_GRANULARITIES = ("segment", "word")

Fields = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Options:
    """What a request asks for. `language` is an ISO 639-1 code, or None if it states none."""

    response_format: str
    granularities: Sequence[str]
    is_streamed: bool
    has_logprobs: bool
    prompt: str
    keywords: Sequence[str]
    grammar: str
    language: str | None

    @property
    def needs_words(self) -> bool:
        """Whether the reply needs the words' times or confidences."""
        return self.has_logprobs or self.response_format not in _FORMATS_WITHOUT_TIMES


def read_options(fields: Fields) -> Options:
    """Other fields, such as `model` and `temperature`, are accepted and change nothing."""
    response_format = _choice(fields, "response_format", _FORMATS)
    granularities = fields.get("timestamp_granularities", ["segment"])
    if not set(granularities) <= set(_GRANULARITIES):
        raise invalid("timestamp_granularities", "A timestamp granularity is segment or word.")
    if "word" in granularities and response_format != "verbose_json":
        raise invalid("timestamp_granularities", "Word times need response_format=verbose_json.")
    asks_for_stream = _choice(fields, "stream", ("false", "true")) == "true"
    return Options(
        response_format=response_format,
        granularities=granularities,
        # At OpenAI only whisper-1 gives the formats with times, and it ignores `stream`.
        is_streamed=asks_for_stream and response_format in _FORMATS_WITHOUT_TIMES,
        has_logprobs="logprobs" in fields.get("include", []),
        prompt=_last(fields, "prompt"),
        keywords=fields.get("keywords", []),
        grammar=_last(fields, "grammar"),
        language=stated_language(fields.get("languages") or [_last(fields, "language")]),
    )


def stated_language(tags: Iterable[str]) -> str | None:
    """The language that tags such as `en` and `en-GB` name, or None unless they name just one."""
    codes = {re.split("[-_]", tag.strip().lower())[0] for tag in tags} - {"", "auto"}
    return codes.pop() if len(codes) == 1 else None


def check_language(recognizer: Recognizer, language: str | None) -> None:
    """Raises a `Refusal` if `language` is no code, or one that the model does not know."""
    try:
        checked_language(language, recognizer.languages)
    except InputError as error:
        raise invalid("language", str(error)) from None


def _last(fields: Fields, name: str) -> str:
    return fields.get(name, [""])[-1]


def _choice(fields: Fields, name: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    value = _last(fields, name).strip().lower() or choices[0]
    if value not in choices:
        raise invalid(name, f"`{name}` must be one of {', '.join(choices)}.")
    return value
