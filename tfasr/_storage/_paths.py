"""Paths and URLs."""

import hashlib
import os
from urllib.parse import quote

PathLike = str | os.PathLike[str]
_MAX_NAME_BYTES = 200  # File systems allow 255, which leaves room for suffixes.


def is_remote(path: PathLike) -> bool:
    """Whether `path` is a URL."""
    return "://" in os.fspath(path)


def safe_file_name(key: str) -> str:
    """A file name for any id. It is not hidden, not too long, and names no other folder."""
    escaped = "".join(
        c if c.isalnum() else quote(c, safe="", errors="surrogateescape") for c in key
    )
    return shortened("%2E" + escaped[1:] if escaped.startswith(".") else escaped)


def shortened(name: str) -> str:
    """`name` or, if that is too long for a file, its start and a hash of the whole."""
    if len(encoded := os.fsencode(name)) <= _MAX_NAME_BYTES:
        return name
    start = encoded[: _MAX_NAME_BYTES - 17].decode(errors="ignore")
    return f"{start}-{hashlib.sha256(encoded).hexdigest()[:16]}"
