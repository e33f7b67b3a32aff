"""What the exports share that write a folder of another program's files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tfasr import _storage as storage
from tfasr._errors import InputError, NotExportable
from tfasr._storage import PathLike
from tfasr.model_store.credit import read_notice
from tfasr.model_store.files import NOTICE, Description, StoredModel
from tfasr.model_store.heads import BUILT_IN_UNITS, units_config
from tfasr.model_store.info import main_head
from tfasr.model_store.writing import scratch_folder
from tfasr.units import Units

_READ_AND_WRITE = 0o666


@contextmanager
def export_folder(
    stored: StoredModel, output: PathLike, names: Sequence[str], *, job: str
) -> Iterator[Path]:
    """Gives an empty folder. After the block, its files replace any earlier export at `output`.

    Args:
        stored: The model, whose credit goes with the files.
        output: The directory to write. Other files in it stay.
        names: Every file that an export of this kind may have. They are moved in this order, so
            the one without which nothing loads should come last.
        job: The kind of export, for the guard of ownership.
    """
    names = [NOTICE, *names]
    with storage.output_folder(output, names, job=job) as folder:
        folder.check(names)
        is_empty = all(name.startswith(".") for name in storage.names(storage.join(output)))
        if not (is_empty or folder.was_used()):
            raise InputError(f"{output} holds other files than an export. Name a new directory.")
        with scratch_folder(output) as staging:
            yield staging
            if notice := read_notice(stored.directory):
                storage.write(str(staging / NOTICE), notice)
            for name in reversed(names):
                storage.remove(storage.join(output, name))
            for name in names:
                if (path := staging / name).exists():
                    # safetensors and onnx let only the owner read weights, whatever the umask.
                    path.chmod(staging.stat().st_mode & _READ_AND_WRITE)
                    storage.move(str(path), storage.join(output, name))


def exported_head(stored: StoredModel) -> tuple[str, Units, Description]:
    """Returns the name, the units and the layer's settings of the head that writes the text."""
    if stored.description["kind"] != "acoustic":
        raise NotExportable("it is not a recogniser")
    heads, units = stored.description["heads"], {}
    for name, described in heads.items():
        is_built_in = described["layer"]["class"] in ("head", "transducer")
        if not is_built_in or described["units"] not in BUILT_IN_UNITS:
            raise NotExportable(f"its head {name} is of a user's own class")
        units[name] = BUILT_IN_UNITS[described["units"]].from_config(units_config(described))
    name = main_head(units)
    if not units[name].writes_words:
        raise NotExportable("it has no head that writes text")
    return name, units[name], heads[name]["layer"]


@contextmanager
def explaining_refusal(model: PathLike, format_name: str) -> Iterator[None]:
    """Makes a whole message of the reason why a format cannot hold a model."""
    try:
        yield
    except NotExportable as reason:
        raise InputError(
            f"{model} cannot be exported to {format_name}: {reason}. Use --format=bundle or "
            "saved_model."
        ) from None
