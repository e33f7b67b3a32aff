"""Settings for pruning Sphinx mixture weights."""

from dataclasses import dataclass

from tfasr._errors import InputError
from tfasr.config.base import Config, option

_NEEDS = {"entropy_min": "keep", "entropy": "keep", "top_n": "keep", "threshold": "threshold"}


@dataclass(frozen=True, kw_only=True)
class PruneConfig(Config):
    """Which weights stay, and how they become bytes."""

    method: str = option(
        "none",
        "The pruning rule.",
        choices=("entropy_min", "entropy", "perplexity_histogram", "top_n", "threshold", "none"),
    )
    keep: float = option(0.0, "The mean number kept by entropy, or the n of top_n.", least=0)
    min_keep: int = option(1, "The least number kept by entropy_min.", least=0)
    threshold: float = option(0.0, "The least weight kept by threshold.", least=0)
    floor: float = option(1e-7, "The least weight, which pruned weights get.", least=0, most=0.5)
    rounding: str = option(
        "down", "down gives prune_mixw's bytes, and up the decoder's own.", choices=("down", "up")
    )
    bits: int = option(
        0,
        "Bits for each weight; 4 suits semi-continuous models only. 0 is 8 or, with "
        "max_gzip_bytes in such a model's folder, whichever comes closer to the original.",
        choices=(0, 8, 4),
    )
    max_gzip_bytes: int = option(
        0, "In place of a method: the closest weights whose sendump gzips to this size.", least=0
    )

    def _check_together(self) -> None:
        for name in ("keep", "threshold"):
            if _NEEDS.get(self.method) == "keep" == name and not self.keep:
                raise InputError(f"The method {self.method} needs a positive --keep.")
            if _NEEDS.get(self.method) != name and getattr(self, name):
                raise InputError(f"--{name} does not go with the method {self.method}.")
        if self.min_keep != 1 and self.method != "entropy_min":
            raise InputError("--min_keep goes only with the method entropy_min.")
        if self.method == "top_n" and self.keep % 1:
            raise InputError(f"top_n keeps a whole number of weights; got {self.keep}.")
        if self.max_gzip_bytes and self.method != "none":
            raise InputError("--max_gzip_bytes chooses the weights itself; leave --method out.")
