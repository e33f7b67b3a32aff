"""Prunes one file of mixture weights into another, and says what that did."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfasr._errors import InputError, some_of
from tfasr._storage import PathLike, check_output, write_file
from tfasr.config import PruneConfig
from tfasr.formats import read_mixture_weights
from tfasr.formats.sphinx.mixture_weights import encode_mixture_weights
from tfasr.formats.sphinx.models import model_kind
from tfasr.formats.sphinx.sendump import CODE_STEP, encode_sendump
from tfasr.pruning._levels import fit_budget, fit_four_bits, gzipped_size
from tfasr.pruning._pruning import normalize_mixtures, prune_mixtures, quantize_mixtures

_LOG = logging.getLogger(__name__)
_BARS, _BAR_WIDTH = 10, 40


@dataclass(frozen=True)
class PruneSummary:
    """Figures of the written file. Means are over distributions; `str` gives a report.

    Attributes:
        kept: `[senones, streams]` counts. Under a size budget, of weights above the lowest level.
        mass_lost: The mean probability of the other weights, in the original.
        divergence: The mean Kullback-Leibler divergence from the original, in nats.
    """

    kept: np.ndarray
    gaussians: int
    mass_lost: float
    divergence: float
    bits: int
    raw_bytes: int
    gzip_bytes: int

    def __str__(self) -> str:
        kept, (senones, streams) = self.kept, self.kept.shape
        lines = [
            f"{senones} senones, {streams} streams, {self.gaussians} Gaussians",
            f"Weights kept:  mean {kept.mean():.2f}, least {kept.min()}, most {kept.max()}",
            f"Mass pruned:   {100 * self.mass_lost:.2f}%",
            f"Divergence:    {self.divergence:.4f} nats",
            f"Size:          {self.raw_bytes} bytes, {self.gzip_bytes} gzipped"
            f" ({self.bits} bits a weight)",
            "Pruning shrinks only the compressed size.",
            "\nDistributions by weights kept:",
        ]
        step = (kept.max() - kept.min()) // _BARS + 1
        counts = np.bincount((kept.ravel() - kept.min()) // step)
        for number, count in enumerate(counts):
            first, bar = kept.min() + number * step, "#" * -(-count * _BAR_WIDTH // counts.max())
            span = f"{first}-{min(first + step - 1, kept.max())}" if step > 1 else f"{first}"
            lines.append(f"{span:>9} {count:7} {bar}")
        return "\n".join(lines)


def prune_file(
    source: PathLike, output: PathLike, config: PruneConfig, *, output_format: str = "auto"
) -> PruneSummary:
    """Reads `mixture_weights` or a `sendump`, prunes it, and writes either.

    `output_format` is `sendump`, `mixture_weights`, or `auto`: a sendump unless the name of
    `output` ends in `mixture_weights`.
    """
    if output_format not in ("auto", "sendump", "mixture_weights"):
        raise InputError(
            f"output_format must be sendump or mixture_weights; got {output_format!r}."
        )
    name = Path(output).name if output_format == "auto" else output_format
    as_counts = name.endswith("mixture_weights")
    if as_counts and (config.bits == 4 or config.max_gzip_bytes):
        raise InputError("--bits and --max_gzip_bytes are for a sendump, not for mixture_weights.")
    weights = read_mixture_weights(source)
    check_output(output)
    folders, bits = [Path(source).parent, Path(output).parent], config.bits or 8
    kinds = {model_kind(folder, weights.shape): folder for folder in folders}
    if not as_counts:
        _check_model(kinds, bits)
    sums = weights.sum(axis=-1, keepdims=True, dtype=np.float64)
    if empty := [f"{senone}/{stream}" for senone, stream, _ in np.argwhere(sums == 0)]:
        _LOG.warning(
            "These senones/streams have no weight, and become uniform: %s.", some_of(empty)
        )

    pruned, kept = (tensor.numpy() for tensor in prune_mixtures(weights, config))
    if as_counts:  # Adaptation weighs a distribution by its total count, so that is restored.
        written = np.maximum(pruned, config.floor)
        content = encode_mixture_weights(written * np.where(sums > 0, sums, 1))
    else:
        unpruned = config.method == "none" and config.rounding == "up"  # mk_s2sendump floors once.
        codes = quantize_mixtures(
            weights if unpruned else pruned, floor=config.floor, rounding=config.rounding
        ).numpy()
        if config.max_gzip_bytes:
            either = not config.bits and set(kinds) - {None} == {"semi"}
            exact, widths = codes, (8, 4) if either else (bits,)
            codes, bits = fit_budget(codes, sums, config.max_gzip_bytes, widths)
            kept = (codes < codes.max()) | (exact[codes == codes.max()].min() == exact.max())
        elif bits == 4:
            codes = fit_four_bits(codes)
        written, content = np.exp(-CODE_STEP * codes), encode_sendump(codes, bits)
    write_file(output, content)

    before, after = (
        normalize_mixtures(array, floor=1e-300).numpy() for array in (weights, written)
    )
    return PruneSummary(
        kept=kept.sum(axis=-1),
        gaussians=weights.shape[-1],
        mass_lost=float(np.sum(before * ~kept, axis=-1).mean()),
        divergence=float(np.sum(before * np.log(before / after), axis=-1).mean()),
        bits=32 if as_counts else bits,
        raw_bytes=len(content),
        gzip_bytes=gzipped_size(content),
    )


def _check_model(kinds: dict[str | None, Path], bits: int) -> None:
    if bits == 4 and "ptm" in kinds:
        raise InputError(
            f"{kinds['ptm']} holds a PTM model, for which PocketSphinx misreads four-bit files. "
            "Use --bits=8, with --max_gzip_bytes for a small file."
        )
    if "cont" in kinds:
        _LOG.warning("%s holds a continuous model, for which no sendump is read.", kinds["cont"])
    elif bits == 4 and "semi" not in kinds:
        _LOG.warning("Cannot tell the kind of model. PocketSphinx misreads four-bit files for PTM.")
