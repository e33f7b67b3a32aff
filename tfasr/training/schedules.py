"""How long to train, and at what rate."""

import math
from dataclasses import dataclass
from typing import ClassVar

from tfasr.config import TrainConfig

NO_EPOCHS = (
    "--epochs=0 trains nothing, which is of use only to tfasr_recipe with an --init_model. "
    "To have the number chosen, leave it out or give --epochs=auto (in Python, None)."
)


@dataclass(frozen=True)
class WarmupDecay:
    """A linear rise over the share `warmup` of the run, then half a cosine down to 1%."""

    epochs: int
    peak: float
    warmup: float
    rolls_back: ClassVar[bool] = False

    def rate(self, progress: float, halvings: int) -> float:
        """The rate once the share `progress` of the run is done."""
        if progress <= self.warmup:
            return self.peak * progress / self.warmup
        decayed = (progress - self.warmup) / (1 - self.warmup)
        return self.peak * (0.505 + 0.495 * math.cos(math.pi * decayed))


@dataclass(frozen=True)
class Halving:
    """An epoch that is worse than the best is undone. From then on, each epoch lowers the rate."""

    epochs: int
    initial: float
    factor: float
    rolls_back: ClassVar[bool] = True

    def rate(self, progress: float, halvings: int) -> float:
        """The rate after it has been lowered `halvings` times."""
        return self.initial * self.factor**halvings


Schedule = WarmupDecay | Halving


def default_epochs(hours: float, config: TrainConfig) -> int:
    """Small corpora need many passes and can afford them: 95 for an hour under AdamW, and 30 for
    100 hours. Muon takes 69 for an hour, and 31 for 10 hours."""
    scale, exponent = (69, -0.35) if config.optimizer == "muon" else (95, -0.25)
    epochs = config.epoch_scale * scale * max(hours, 1e-3) ** exponent
    return round(min(max(epochs, 15), 120))
