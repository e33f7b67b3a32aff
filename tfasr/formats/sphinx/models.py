"""Mixture weights in either of Sphinx's files, and what the model folder says about them."""

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np

from tfasr._errors import InputError
from tfasr._storage import PathLike, note_input
from tfasr.formats.sphinx.mixture_weights import (
    decode_mixture_weights,
    is_sphinx3,
    read_sphinx3_header,
)
from tfasr.formats.sphinx.sendump import CODE_STEP, decode_sendump
from tfasr.formats.text import read_lines


def read_mixture_weights(path: PathLike) -> np.ndarray:
    """Reads `mixture_weights` or a `sendump` as `[senones, streams, gaussians]`, not normalised."""
    note_input(path)
    try:
        content = Path(path).read_bytes()
        if content and is_sphinx3(content):
            weights = decode_mixture_weights(content)
        else:
            weights = np.exp(-CODE_STEP * decode_sendump(content))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"Cannot read {path} as mixture weights: {error}.") from None
    if len(wrong := np.argwhere(~((weights >= 0) & (weights < np.inf)))):
        senone, stream, gaussian = wrong[0]
        raise InputError(
            f"{path} has the weight {weights[senone, stream, gaussian]} for senone {senone}, "
            f"stream {stream}, Gaussian {gaussian}. Weights must be finite and not negative."
        )
    return weights


def model_kind(folder: Path, shape: tuple[int, ...]) -> str | None:
    """`semi`, `ptm` or `cont`, by the number of codebooks in `means`, or else by `feat.params`."""
    with suppress(OSError, InputError, struct.error), (folder / "means").open("rb") as means:
        start, order, _ = read_sphinx3_header(head := means.read(1 << 16))
        codebooks, *rest = struct.unpack_from(f"{order}3I", head, start)
        if tuple(rest) == shape[1:]:
            return {shape[0]: "cont", 1: "semi"}.get(codebooks, "ptm")
    with suppress(InputError):
        for _, line in read_lines(folder / "feat.params"):
            if line.split()[0] == "-model" and line.split()[-1] in ("semi", "ptm", "cont"):
                return line.split()[-1]
    return None
