"""Serves a model: OpenAI's file and Realtime APIs under /v1, and Vosk's WebSocket protocol at /.

Usage: tfasr_serve --model=DIR [--host=127.0.0.1] [--port=8000]

The API key comes from TFASR_API_KEY or from --api_key_file. Without one, only programs on this
machine can call the server. SIGTERM lets it finish what it has accepted.
"""

import os

import tfasr
from tfasr._errors import InputError
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags
from tfasr.bin._model_inputs import add_engine_flags
from tfasr.bin._recognizer_flags import add_recognizer_flags, chosen_recognizer
from tfasr.config import DecodeConfig, ServeConfig
from tfasr.formats.text import read_lines


def main() -> None:
    flags = Flags(ServeConfig, DecodeConfig)
    add_recognizer_flags(flags)
    add_engine_flags(flags)
    flags.add("api_key_file", "A file with the key that clients must send.", check=check.existing)
    flags.show_first("model", "host", "port", "api_key_file", "language", "hotwords")

    def action(_: list[str]) -> None:
        flags.config(DecodeConfig)  # A wrong value shows before the model loads.
        config = flags.config(ServeConfig)
        flags.check_paths()
        server = tfasr.serving.Server(config, api_key=_api_key(flags.api_key_file))
        server.run(chosen_recognizer(flags))

    execute(__doc__, flags, action)


def _api_key(path: str | None) -> str | None:
    if not path:
        return os.environ.get("TFASR_API_KEY", "").strip() or None
    keys = [line for _, line in read_lines(path)]
    if len(keys) != 1:
        raise InputError(f"{path} must hold one line with the API key; it has {len(keys)}.")
    return keys[0]
