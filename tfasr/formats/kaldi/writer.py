"""Writing Kaldi's tables."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import check_output
from tfasr._storage.streams import open_sink
from tfasr.formats.kaldi._objects import encode_object

_WRITE_OPTIONS = {"ark", "scp", "b", "t", "f", "nf", "p"}


def write_table(wspecifier: str, matrices: Iterable[tuple[str, np.ndarray]]) -> int:
    """Writes keyed float matrices, and returns their number. Files appear whole or not at all.

    Args:
        wspecifier: `ark:FILE`, `ark,t:FILE`, `ark,scp:FILE,FILE`, `ark:-` or `ark:| COMMAND`.
        matrices: Keys without spaces, and float32 or float64 arrays.
    """
    options, archive, script = _parse(wspecifier)
    count = offset = 0
    with ExitStack() as stack:  # The archive is completed before the list that points into it.
        index = stack.enter_context(open_sink(script)) if script else None
        stream = stack.enter_context(open_sink(archive))
        for key, matrix in matrices:
            if key.split() != [key]:
                raise InputError(f"A Kaldi key must be one word; got {key!r}.")
            head, body = f"{key} ".encode(), encode_object(matrix, text="t" in options)
            stream.write(head + body)
            stream.flush()
            if index:
                index.write(f"{key} {archive}:{offset + len(head)}\n".encode())
            count, offset = count + 1, offset + len(head) + len(body)
    return count


def check_wspecifier(wspecifier: str) -> None:
    """Refuses a malformed wspecifier, or one that names an input."""
    for name in _parse(wspecifier)[1:]:
        if name not in ("", "-") and not name.startswith("|"):
            check_output(name)


def _parse(wspecifier: str) -> tuple[list[str], str, str]:
    """The options, the archive, and the script or nothing."""
    prefix, _, target = wspecifier.strip().partition(":")
    options = [option.strip() for option in prefix.split(",")]
    archive, _, script = (
        target.strip().partition(",") if "scp" in options else (target.strip(), "", "")
    )
    if "ark" not in options or set(options) - _WRITE_OPTIONS or not archive:
        raise InputError(f"`{wspecifier}` is not a Kaldi wspecifier, such as ark:FILE or ark:-.")
    seekable = not (archive == "-" or archive.startswith("|") or archive.endswith(".gz"))
    if "scp" in options and not (
        script and seekable and options.index("ark") < options.index("scp")
    ):
        raise InputError(f"Write `ark,scp:ARK,SCP`, with a plain file as ARK; got `{wspecifier}`.")
    if script and Path(script).resolve() == Path(archive).resolve():
        raise InputError(f"`{wspecifier}` names one file twice. Give the script another name.")
    return options, archive, script
