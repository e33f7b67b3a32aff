"""Turns a trained model into the start of a new one, for other data and other units."""

import dataclasses
import functools
import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError
from tfasr._storage import PathLike
from tfasr.config import CtcConfig, FineTuneConfig, RecipeConfig, recipe_defaults
from tfasr.config.presets import FROM_IMPORTED_MODEL, FROM_TRAINED_MODEL
from tfasr.config.recipe import with_changes
from tfasr.data.dataset import Dataset, read_waveform
from tfasr.decoding import score
from tfasr.families import family_of_encoder
from tfasr.formats.words import caseless, in_case
from tfasr.frontend.frontend import frontend_from
from tfasr.inference.loading import keras_network
from tfasr.inference.searchers import greedy_text
from tfasr.model_store.files import StoredModel
from tfasr.model_store.locating import locate_model
from tfasr.models import Head, SpeechModel
from tfasr.models.building import chosen_heads
from tfasr.models.encoder import LayeredEncoder, PretrainedEncoder, encoder_class
from tfasr.models.stacked_encoder import StackedEncoder
from tfasr.models.weight_names import named_weights
from tfasr.training._optimizer import Pretrained
from tfasr.units import Characters

_LOG = logging.getLogger(__name__)

_UTTERANCES_TO_TRY = 6
_CER_IN_A_KNOWN_LANGUAGE = 25.0


@dataclass(frozen=True)
class FineTuning:
    """`loaded` names the encoder's weights that came from the initial model."""

    config: FineTuneConfig
    frozen_layers: int
    loaded: frozenset[str]

    def pretrained(self, updates: float) -> Pretrained:
        """How the optimiser treats them, in a run of so many updates."""
        share, held = self.config.pretrained_rate, self.config.unfreeze_after * updates
        return Pretrained(self.loaded, share, held) if share < 1 or held else Pretrained()


def fine_tuning_defaults(init_model: PathLike, data: PathLike | None = None) -> RecipeConfig:
    """The settings that suit this model, this machine and the size of a data directory."""
    described = StoredModel(locate_model(init_model, trainable=True)).description
    if described["kind"] != "acoustic":
        raise InputError(f"{init_model} holds a frame-level DNN, which cannot start a recogniser.")
    changes: dict[str, Any] = FROM_TRAINED_MODEL
    if _has_mmi_head(described["heads"]):  # Without MMI, that head would move to another layer.
        changes = FROM_TRAINED_MODEL | {"mmi": True}
    if family := family_of_encoder(described["encoder"]):
        changes = FROM_IMPORTED_MODEL | encoder_class(family).fine_tuning_defaults(
            family.architecture(**described["encoder"][family.name]),
            has_gpu=bool(tf.config.get_visible_devices("GPU")),
        )
    defaults = recipe_defaults(hours=Dataset(data).hours if data else 1.0)
    theirs = frontend_from(described["frontend"]).config
    return dataclasses.replace(with_changes(defaults, "ctc", changes), frontend=theirs)


def _has_mmi_head(heads: dict[str, Any]) -> bool:
    """Only under LF-MMI does a head of phones or graphemes share the top with the text head."""
    on_top = {name for name, head in heads.items() if not head["layer"].get("tap")}
    return "text" in on_top and ("phones" in on_top or "graphemes" in on_top)


def start_from(
    initial: SpeechModel, dataset: Dataset, ctc: CtcConfig, config: FineTuneConfig
) -> tuple[SpeechModel, FineTuning]:
    """A model with heads for this data, and with all of `initial`'s weights that suit it."""
    dataset.check_serves(initial.frontend)
    # Checkpoints record the number of new layers, so `auto` must not reach them.
    config = dataclasses.replace(config, new_layers=config.new_layers or 0)
    encoder, frozen = _encoder(initial, dataset, config)
    old_phones = initial.heads.get("phones")
    old_word_ends = old_phones.units.get_config().get("word_ends", ()) if old_phones else ()
    heads = chosen_heads(dataset, None, ctc, None, old_word_ends)
    if old_phones and "phones" not in heads and ctc.heads == ("auto",):
        _LOG.warning(
            "The phone head is dropped, since no lexicon has this data's words. To keep it, give "
            "--lexicon."
        )
    if "text" in heads and initial.heads:
        heads["text"] = _with_old_letters(heads["text"], initial, dataset)
    model = SpeechModel(
        initial.frontend,
        encoder,
        heads,
        lexicon=dataset.lexicon,
        uppercase=dataset.description.uppercase,
    )

    stored, loaded = named_weights(initial.encoder), set()
    for name, weight in named_weights(encoder).items():
        if name in stored:
            weight.assign(stored[name].numpy())
            loaded.add(f"encoder/{name}")
    for name, head in heads.items():
        if old_head := _corresponding_head(initial, name, head):
            _keep_known_symbols(name, head, old_head)
    if frozen:
        for layer in (*encoder.entry_layers(), *encoder.blocks[:frozen]):
            layer.trainable = False
    return model, FineTuning(config, frozen, frozenset(loaded))


def _encoder(initial: SpeechModel, dataset: Dataset, config: FineTuneConfig) -> tuple[Any, int]:
    """The encoder with its new number of layers, and how many of those are frozen."""
    old = initial.encoder
    if config.new_layers and not isinstance(old, PretrainedEncoder):
        raise InputError("--new_layers is for an imported encoder.")
    if not isinstance(old, LayeredEncoder):
        if config.keep_layers or config.frozen_layers:
            raise InputError("Only the layers of tfasr's own encoders can be frozen or dropped.")
        return old, 0

    depth = len(old.blocks)
    keep = config.keep_layers or (
        _useful_layers(initial, dataset) if config.frozen_layers < 0 else depth
    )
    frozen = keep if config.frozen_layers < 0 else config.frozen_layers
    if not frozen <= keep <= depth:
        raise InputError(f"The encoder has {depth} layers: cannot keep {keep} and freeze {frozen}.")
    _LOG.info("Keeping %d of the encoder's %d layers, and freezing %d.", keep, depth, frozen)
    if isinstance(old, PretrainedEncoder):
        mask_share = 0.0 if frozen else config.mask_share
        encoder = old.for_fine_tuning(
            num_layers=keep, new_layers=config.new_layers or 0, mask_share=mask_share
        )
        return encoder, frozen

    tap = min(max(old.middle_layer, frozen), keep)
    tap = tap if (frozen or keep < depth) else old.config.phone_layer
    settings = dataclasses.replace(old.config, num_layers=keep, phone_layer=tap)
    return StackedEncoder(settings, initial.frontend.dim), frozen


def _useful_layers(model: SpeechModel, dataset: Dataset) -> int:
    """How many of the encoder's layers to keep if all are frozen."""
    if not isinstance(model.encoder, PretrainedEncoder):
        return len(model.encoder.blocks)
    knows_language = functools.partial(_knows_language, model, dataset) if model.heads else None
    return model.encoder.layers_to_keep(knows_language)


def _knows_language(model: SpeechModel, dataset: Dataset) -> bool:
    """Whether the model already transcribes a few of the training utterances well."""
    network, rows = keras_network(model), dataset.train.rows
    rows = rows[:: len(rows) // _UTTERANCES_TO_TRY + 1]
    found = {row.id: greedy_text(network, read_waveform(row)) for row in rows}
    cer = score({row.id: row.text for row in rows}, found, punctuation="drop").cer
    _LOG.info("As it is, the model has a CER of %.0f%% on %d utterances.", cer, len(rows))
    return cer < _CER_IN_A_KNOWN_LANGUAGE


def _corresponding_head(initial: SpeechModel, name: str, head: Head) -> Head | None:
    """The initial model's CTC or HMM head with this name, or else one with this kind of units."""
    alike = {
        old_name: old
        for old_name, old in initial.heads.items()
        if isinstance(old, Head) and old.units.writes_words == head.units.writes_words
    }
    return alike[name] if name in alike else next(iter(alike.values()), None)


def _with_old_letters(head: Head, initial: SpeechModel, dataset: Dataset) -> Head:
    """Data in the model's own alphabet need not have every letter of it."""
    old, new = initial.heads[initial.main_head].units, head.units
    if not (isinstance(old, Characters) and isinstance(new, Characters)):
        return head
    upper = dataset.description.uppercase
    letters = {in_case(symbol, upper=upper) or symbol for symbol in old.symbols}
    letters = {letter for letter in letters if len(letter) == 1}
    if not letters > set(new.symbols):
        return head
    return Head(Characters(sorted(letters), new.spaced), weight=head.weight)


def _keep_known_symbols(name: str, head: Head, old: Head) -> None:
    """Copies the weights of the blank, and of each symbol that both heads have in any case."""
    kernel, bias = head.projection.kernel.numpy(), head.projection.bias.numpy()
    if not (
        old.topology
        and old.topology.kind == "ctc"
        and len(kernel) == old.projection.kernel.shape[0]
    ):
        return
    numbered = list(enumerate(old.units.symbols, 1))
    theirs = {caseless(s) if old.units.writes_words else s: k for k, s in numbered}
    theirs |= {symbol: k for k, symbol in numbered}
    found = [
        theirs.get(s) or theirs.get(caseless(s)) or theirs.get(head.units.name_of(s), 0)
        for s in head.units.symbols
    ]
    known, sources = np.flatnonzero([1, *found]), np.array([0, *found])
    kernel[:, known] = old.projection.kernel.numpy()[:, sources[known]]
    bias[known] = old.projection.bias.numpy()[sources[known]]
    head.projection.kernel.assign(kernel)
    head.projection.bias.assign(bias)
    _LOG.info(
        "%d of the %s head's %d symbols keep their weights.", len(known) - 1, name, len(found)
    )
