"""Gives a recipe's model its compiled network, and exports it."""

import logging
from collections.abc import Callable
from pathlib import Path

from tfasr._errors import NotCompilable
from tfasr._storage import PathLike
from tfasr.compiling.compiler import compile_model
from tfasr.decoding import Score
from tfasr.decoding.scoring import main_rate
from tfasr.export import export_saved_model
from tfasr.families import family_of_encoder
from tfasr.inference.network import Network
from tfasr.model_store.compiled import read_compiled
from tfasr.model_store.files import StoredModel

_LOG = logging.getLogger(__name__)
_MOST_INT8_COST_POINTS = 0.2
# The others' SavedModels take minutes and gigabytes, and so are made only by tfasr_export.
_FAMILIES_TO_EXPORT = ("wav2vec2",)


def compiled_weights(directory: PathLike) -> str | None:
    """`int8` or `float32`; nothing for a model without a compiled network."""
    compiled = read_compiled(StoredModel(directory))
    return compiled.weights if compiled else None


def compile_imported(directory: PathLike, init_model: PathLike | None) -> None:
    """Compiles a model with a pretrained encoder as its initial model was compiled.

    That one's int8 was checked when it was imported. Another check would need the float32 network
    and the int8 one in memory together.
    """
    weights = compiled_weights(init_model) if init_model else None
    _LOG.info("Compiling %s. For a large model, that takes a minute or two.", directory)
    try:
        if weights:
            compile_model(directory, weights=weights, judge=lambda *_: "")
        else:
            compile_model(directory)
    except NotCompilable as error:
        _LOG.warning("%s Recognition with this model will need TensorFlow.", error)


def compile_own(
    directory: PathLike, exact: Network, dev_score: Callable[[Network], Score] | None
) -> None:
    """Compiles in int8 if that scores nearly as `exact` does on dev, and otherwise in float32."""

    def judge(quantised: Network, _: object) -> str:
        assert dev_score
        cost = main_rate(dev_score(quantised))[1] - main_rate(dev_score(exact))[1]
        if cost > _MOST_INT8_COST_POINTS:
            return f"int8 would cost {cost:.2f} points on the dev set."
        _LOG.info("int8 changes the dev set's error rate by %+.2f points.", cost)
        return ""

    try:
        if dev_score:
            compile_model(directory, judge=judge)
        else:
            compile_model(directory, weights="float32")
    except NotCompilable as error:
        _LOG.warning("%s Recognition with this model will need TensorFlow.", error)


def export(model: Path, output: Path, *, has_trained: bool) -> None:
    """Writes the SavedModel of a model that was trained, unless it is a large one."""
    family = family_of_encoder(StoredModel(model).description["encoder"])
    is_large = family is not None and family.name not in _FAMILIES_TO_EXPORT
    if has_trained and not is_large:
        _LOG.info("Exporting %s.", output)
        export_saved_model(model, output)
    elif output.exists():
        _LOG.warning("%s is of an earlier run. tfasr_export --model=%s renews it.", output, model)
    else:
        _LOG.info("No SavedModel is written. tfasr_export --model=%s exports the model.", model)
