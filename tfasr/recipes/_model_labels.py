"""What a recipe refuses, and what it must say, when a teacher writes its transcripts."""

from collections.abc import Mapping
from typing import Any

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import RecipeConfig
from tfasr.data.dataset import Dataset
from tfasr.training.adaptation import can_adapt

NOT_JUDGED = (
    "The result is kept, though no true transcript has shown that it is better. It differs more "
    "from the teacher's labels, which favour the initial model. To have the better model chosen, "
    "transcribe a few minutes as a dev set."
)


def check_teacher_suits(config: RecipeConfig | Mapping[str, Any], task: str) -> None:
    """Refuses a teacher where it has no use."""
    teacher = config.prepare.teacher if isinstance(config, RecipeConfig) else config.get("teacher")
    if teacher and task == "enhance":
        raise InputError("--teacher does not go with --task=enhance, which uses no transcripts.")


def dev_favours(initial: PathLike, dataset: Dataset) -> bool:
    """Whether dev has a teacher's labels, and the initial model is as strong as a teacher.

    Such a model agrees with those labels best before it learns anything.
    """
    return "dev" in dataset.description.model_labelled and can_adapt(initial)


def agreement_note(split: str) -> str:
    """Returns the warning that goes with the figures of a model-labelled set."""
    return (
        f"The {split} set is model-labelled, so its figures are only agreement with the teacher, "
        "on speech that the teacher was sure of. Add true transcripts to measure real errors."
    )
