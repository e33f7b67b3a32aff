"""The stages of training for each kind of recogniser."""

from dataclasses import replace
from pathlib import Path

from tfasr.config import RecipeConfig, SequenceConfig
from tfasr.data._dataset import Dataset
from tfasr.training import TrainResult, train_ctc, train_sequence
from tfasr.training._schedules import default_epochs
from tfasr.training._sequence_task import hours_of

_MMI = SequenceConfig(criterion="mmi", ce_smoothing=0.1)


def train_stages(
    workdir: Path, dataset: Dataset, task: str, config: RecipeConfig
) -> dict[str, TrainResult]:
    """Trains or resumes each stage. Returns them in order, by the names of their directories."""
    if task == "hmm":
        return _hmm_stages(workdir, dataset, config)
    result = train_ctc(
        dataset.directory,
        workdir / "ctc",
        encoder=config.encoder,
        ctc=config.ctc,
        config=config.train,
        augment=config.augment,
        run=config.run,
    )
    return {"ctc": result}


def _hmm_stages(workdir: Path, dataset: Dataset, config: RecipeConfig) -> dict[str, TrainResult]:
    hours = hours_of(dataset.train, dataset.frontend.config.sample_rate)
    epochs = config.train.epochs or default_epochs(hours)
    mmi_epochs = min(round(config.hmm.mmi_share * epochs), epochs - 1)
    stages = {
        "full_sum": train_sequence(
            dataset.directory,
            workdir / "full_sum",
            sequence=SequenceConfig(hmm_states=config.hmm.hmm_states),
            encoder=config.encoder,
            config=replace(config.train, epochs=epochs - mmi_epochs),
            augment=config.augment,
            run=config.run,
        )
    }
    if mmi_epochs:
        stages["mmi"] = train_sequence(
            dataset.directory,
            workdir / "mmi",
            sequence=_MMI,
            init_model=workdir / "full_sum",
            config=replace(config.train, epochs=mmi_epochs, sortagrad_epochs=0),
            augment=config.augment,
            run=config.run,
        )
    return stages
