"""The network that a model directory carries for LiteRT, as `compiled.json` describes it."""

import dataclasses
import logging
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.model_store.files import COMPILED, NETWORK_NAME, StoredModel
from tfasr.model_store.heads import BUILT_IN_UNITS, transducer_of, units_config
from tfasr.model_store.info import HeadInfo, Inputs, ModelInfo

_LOG = logging.getLogger(__name__)
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class CompiledNetwork:
    """LiteRT files, and what only Keras could tell about the model otherwise.

    Attributes:
        weights: `float32` or `int8`.
        files: The path of the `encoder` with its heads and, for a transducer, of the `decoder`.
        log_priors: By head; none for a head whose classes were not counted in training.
    """

    weights: str
    files: dict[str, str]
    inputs: Inputs
    log_priors: dict[str, list[float]]

    def model_info(self, stored: StoredModel) -> ModelInfo:
        """What recognition needs to know about the model that this was compiled from."""
        lexicon, heads = stored.lexicon(), {}
        with stored.reporting_damage():
            for name, described in stored.description["heads"].items():
                units = BUILT_IN_UNITS[described["units"]].from_config(units_config(described))
                log_prior = np.array(self.log_priors.get(name, [0.0]), np.float32)
                heads[name] = HeadInfo(
                    units.with_lexicon(lexicon), log_prior, transducer_of(described)
                )
            return ModelInfo(self.inputs, heads, lexicon, stored.description["uppercase"])


def output_name(number: int) -> str:
    """The name in a compiled network of the output of the head with this position."""
    return f"head_{number}"


def read_compiled(stored: StoredModel) -> CompiledNetwork | None:
    """The directory's network; nothing if it has none, or one that was made from other weights."""
    path = storage.join(stored.directory, COMPILED)
    if not storage.exists(path):
        return None
    content = storage.read_document("compiled network", path)
    if content.get("model") != stored.digest:
        _LOG.info("%s was made from another model.json, and is not used.", path)
        return None
    try:
        if not all(map(NETWORK_NAME.fullmatch, content["files"].values())):
            raise ValueError
        files = {k: storage.join(stored.directory, name) for k, name in content["files"].items()}
        inputs = Inputs(**content["inputs"])
        return CompiledNetwork(content["weights"], files, inputs, content["log_priors"])
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"{path} is damaged. Copy the model again.") from None


def write_compiled(directory: PathLike, compiled: CompiledNetwork) -> None:
    """Makes this the network of the model in `directory`. Its files must be local, and move."""
    with storage.model_folder(directory):
        names = {}
        for part, path in compiled.files.items():
            names[part] = f"{_checksum(path)}-{part}.tflite"
            storage.move(path, storage.join(directory, names[part]))
        content = {
            **dataclasses.asdict(compiled),
            "files": names,
            "model": StoredModel(directory).digest,
        }
        document = storage.encode_document("compiled network", content)
        storage.write(storage.join(directory, COMPILED), document)
        for name in storage.names(storage.join(directory)):
            if NETWORK_NAME.fullmatch(name) and name not in names.values():
                storage.remove(storage.join(directory, name))


def check_network_file(path: str, local_copy: str) -> None:
    """Refuses a file whose content does not match the checksum in its name."""
    try:
        is_whole = Path(path).name.startswith(_checksum(local_copy))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Copy the model again.") from None
    if not is_whole:
        raise InputError(f"{path} is damaged: it does not match its checksum. Copy it again.")


def _checksum(path: str) -> str:
    """CRC-32, since it is checked at every start and is several times as fast as a hash."""
    checksum = 0
    with Path(path).open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return f"{checksum:08x}"
