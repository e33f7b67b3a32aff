"""Settings for whole jobs."""

from dataclasses import dataclass, field, replace

from tfasr._errors import InputError
from tfasr.config._data import AugmentConfig, FrontendConfig, PrepareConfig
from tfasr.config._dnn import DnnConfig, DnnTrainConfig, MixingConfig
from tfasr.config._training import CtcConfig, EncoderConfig, HmmConfig, RunConfig, TrainConfig

# The stages that each task uses.
TASK_STAGES = {
    "ctc": ("frontend", "prepare", "encoder", "ctc", "train", "augment", "run"),
    "hmm": ("frontend", "prepare", "encoder", "hmm", "train", "augment", "run"),
    "enhance": ("frontend", "prepare", "dnn", "dnn_train", "mixing", "run"),
}
_ENHANCER = DnnConfig(
    left_context=8, right_context=8, num_units=512, keep_prob=0.95, output_layer=("mask",)
)
_ENHANCER_TRAINING = DnnTrainConfig(
    num_iter=30, batch_size=512, schedule="cosine", weight_decay=0.05
)


@dataclass(frozen=True, kw_only=True)
class RecipeConfig:
    """The settings of each stage. A task ignores those of the others."""

    frontend: FrontendConfig = field(default_factory=FrontendConfig)
    prepare: PrepareConfig = field(default_factory=PrepareConfig)
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    ctc: CtcConfig = field(default_factory=CtcConfig)
    hmm: HmmConfig = field(default_factory=HmmConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    run: RunConfig = field(default_factory=RunConfig)
    dnn: DnnConfig = _ENHANCER
    dnn_train: DnnTrainConfig = _ENHANCER_TRAINING
    mixing: MixingConfig = field(default_factory=MixingConfig)


def recipe_defaults(task: str = "ctc", *, demo: bool = False) -> RecipeConfig:
    """The defaults of a task. Those for the demo corpus train a smaller model, more briefly."""
    if task not in TASK_STAGES:
        raise InputError(f"task must be one of {', '.join(TASK_STAGES)}; got {task!r}.")
    if not demo:
        return RecipeConfig()
    return RecipeConfig(
        encoder=EncoderConfig(num_layers=4, num_units=96, input_channels=16),
        train=TrainConfig(epochs=20),
        dnn=replace(_ENHANCER, num_units=256),
        dnn_train=replace(_ENHANCER_TRAINING, num_iter=8),
    )
