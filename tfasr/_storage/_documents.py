"""JSON files that state their kind and format version."""

import json
from typing import Any

from tfasr._errors import InputError
from tfasr._storage._files import exists, join, read
from tfasr._storage._paths import PathLike

# Raising one of these needs a migration for the versions below it, and an example in tests/stored.
FORMAT_VERSIONS = {
    "dataset": 1,
    "shard index": 1,
    "statistics": 1,
    "model": 2,
    "compiled network": 1,
    "decoder": 1,
    "graph": 2,
    "neural language model": 1,
    "checkpoint": 2,
    "recipe": 1,
}


def encode_document(kind: str, content: dict[str, Any]) -> str:
    """JSON that states its kind and format version."""
    header = {"format": f"tfasr {kind}", "version": FORMAT_VERSIONS[kind]}
    return json.dumps({**header, **content}, ensure_ascii=False) + "\n"


def decode_document(kind: str, text: bytes | str, path: str) -> dict[str, Any]:
    """Undoes `encode_document`, refusing other kinds and later versions."""
    try:
        content = json.loads(text)
        if content["format"] != f"tfasr {kind}":
            raise ValueError
        newer = content["version"] > FORMAT_VERSIONS[kind]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged, or is not a tfasr {kind} file.") from None
    if newer:
        raise InputError(
            f"{path} has format version {content['version']}, but this tfasr reads only up to "
            f"{FORMAT_VERSIONS[kind]}. Upgrade tfasr."
        )
    return content


def read_document(kind: str, path: str) -> dict[str, Any]:
    """Reads and decodes a document."""
    return decode_document(kind, read(path), path)


def is_document(kind: str, path: str) -> bool:
    """Whether tfasr wrote this file, in any version, even if its end is damaged."""
    try:
        return read(path).startswith(f'{{"format": "tfasr {kind}"'.encode())
    except InputError:
        return False


def find_model(directory: PathLike) -> str:
    """The path of a model directory's description."""
    if not exists(path := join(directory, "model.json")):
        inner = exists(join(directory, "model", "model.json"))
        advice = f"Try {join(directory, 'model')}." if inner else "Name a --save_dir."
        raise InputError(f"{directory} is not a model directory: it has no model.json. {advice}")
    return path


def find_data(directory: PathLike) -> str:
    """The path of a data directory's description."""
    if not exists(path := join(directory, "dataset.json")):
        raise InputError(
            f"{directory} holds no prepared data: dataset.json is missing. "
            "Run tfasr_prepare, which also finishes a preparation that was interrupted."
        )
    return path
