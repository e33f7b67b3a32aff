"""Reads a multipart form into memory, and checks its limits as it arrives.

Starlette's own reader would write large uploads to disk.
"""

import asyncio
from collections.abc import Callable

from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from tfasr.config import ServeConfig
from tfasr.serving._errors import ClientGone, Refusal, invalid
from tfasr.serving._service import BYTES_PER_MB

# Without a least speed, a client could hold its place in the queue with a byte now and then.
_LEAST_BYTES_PER_SECOND = 1000
_MOST_TEXT_BYTES = 256_000
_MOST_FIELDS_BESIDE_KEYWORDS = 100


async def read_form(
    request: Request, file: bytearray, config: ServeConfig, on_bytes: Callable[[int], object]
) -> dict[str, list[str]]:
    """Adds the part called `file` to `file`, and returns the values of each other field.

    `name[]` counts as `name`. `on_bytes` is told the size of each chunk before it is kept, and may
    refuse it.
    """
    _check_size(int(request.headers.get("content-length", 0)), config)
    parts = _Parts(file, config.max_hotwords + _MOST_FIELDS_BESIDE_KEYWORDS)
    loop = asyncio.get_running_loop()
    started_at = loop.time()
    size = 0
    try:
        parser = parts.parser(_boundary(request))
        async with asyncio.timeout(config.idle_seconds) as timeout:
            async for chunk in request.stream():
                size += len(chunk)
                _check_size(size, config)
                on_bytes(len(chunk))
                parser.write(chunk)
                earned_until = started_at + size / _LEAST_BYTES_PER_SECOND
                timeout.reschedule(min(loop.time(), earned_until) + config.idle_seconds)
    except TimeoutError:
        message = f"The upload stalled for {config.idle_seconds:g} s, or came at under 1 kB/s."
        raise Refusal(408, "upload_timeout", message) from None
    except ClientDisconnect:
        raise ClientGone from None
    except FormParserError:
        raise invalid(None, "The body is not a well-formed multipart form.") from None
    if not parts.has_ended:
        raise invalid(None, "The multipart form is cut short: its last boundary is missing.")
    return parts.fields


def _boundary(request: Request) -> bytes:
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
        raise invalid(None, "Send multipart/form-data, with the audio in the field `file`.")
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise Refusal(415, "unsupported_encoding", "Send the body without a Content-Encoding.")
    return options[b"boundary"]


def _check_size(size: int, config: ServeConfig) -> None:
    if size > config.max_upload_mb * BYTES_PER_MB:
        message = (
            f"The upload is larger than {config.max_upload_mb:g} MB. Compress or split it, or "
            "raise the server's --max_upload_mb."
        )
        raise Refusal(413, "upload_too_large", message, "file")


class _Parts:
    """Gathers what the parser finds. A part's file name and type are never looked at."""

    def __init__(self, file: bytearray, most_parts: int) -> None:
        self.fields: dict[str, list[str]] = {}
        self.has_ended = False
        self._file = file
        self._has_file = False
        self._parts_left = most_parts
        self._text_bytes = 0
        self._header_name = b""
        self._header_value = b""
        self._name = ""
        self._text = bytearray()

    def parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin_part,
                "on_header_field": self._add_to_header_name,
                "on_header_value": self._add_to_header_value,
                "on_header_end": self._end_header,
                "on_part_data": self._add_to_part,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _begin_part(self) -> None:
        if not self._parts_left:
            raise invalid(None, "The form has too many fields.")
        self._parts_left -= 1
        self._name = ""
        self._text = bytearray()

    def _add_to_header_name(self, chunk: bytes, start: int, end: int) -> None:
        self._header_name += chunk[start:end]

    def _add_to_header_value(self, chunk: bytes, start: int, end: int) -> None:
        self._header_value += chunk[start:end]

    def _end_header(self) -> None:
        if self._header_name.lower() == b"content-disposition":
            _, options = parse_options_header(self._header_value)
            self._name = options.get(b"name", b"").decode(errors="replace").partition("[")[0]
        self._header_name = b""
        self._header_value = b""

    def _add_to_part(self, chunk: bytes, start: int, end: int) -> None:
        if self._name == "file":
            self._file += chunk[start:end]
            return
        self._text_bytes += end - start
        if self._text_bytes > _MOST_TEXT_BYTES:
            message = f"The fields other than `file` hold over {_MOST_TEXT_BYTES:,} bytes."
            raise Refusal(413, "fields_too_large", message)
        self._text += chunk[start:end]

    def _end_part(self) -> None:
        if self._name != "file":
            self.fields.setdefault(self._name, []).append(self._text.decode(errors="replace"))
        elif self._has_file:
            raise invalid("file", "Send one file in each request.")
        else:
            self._has_file = True

    def _end(self) -> None:
        self.has_ended = True
