"""Settings for whole jobs."""

from dataclasses import dataclass, field

from tfasr.config._data import AugmentConfig, FrontendConfig, PrepareConfig
from tfasr.config._training import CtcConfig, EncoderConfig, RunConfig, TrainConfig


@dataclass(frozen=True, kw_only=True)
class RecipeConfig:
    """The settings of each stage. A task ignores those of the others."""

    frontend: FrontendConfig = field(default_factory=FrontendConfig)
    prepare: PrepareConfig = field(default_factory=PrepareConfig)
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    ctc: CtcConfig = field(default_factory=CtcConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    run: RunConfig = field(default_factory=RunConfig)


def recipe_defaults(task: str = "ctc", *, demo: bool = False) -> RecipeConfig:
    """The defaults of a task. Those for the demo corpus train a smaller model, more briefly."""
    if demo:
        return RecipeConfig(
            encoder=EncoderConfig(num_layers=5, num_units=128), train=TrainConfig(epochs=25)
        )
    return RecipeConfig()
