"""What the classes of a pretrained CTC head stand for, and which of them is the blank."""

import logging
from typing import Any

import numpy as np

from tfasr._errors import InputError
from tfasr.families.source import Source
from tfasr.formats.words import is_marker, is_unspaced
from tfasr.units import Characters, ExternalClasses, Phones, Units
from tfasr.units.kinds import SECOND_SPACE

_LOG = logging.getLogger(__name__)

_PROBE_SECONDS = 2
# Training never raises a class that no target has, so a false blank is far less likely than this.
_LEAST_ODDS_AGAINST_DECLARED_BLANK = 10


def probe_waveform(sample_rate: int) -> np.ndarray:
    """A buzz in syllables over faint noise. A CTC model finds few symbols in it, or none."""
    times = np.arange(_PROBE_SECONDS * sample_rate) / sample_rate
    pitch_hertz = 140 + 40 * np.sin(5 * times)
    sawtooth = np.cumsum(pitch_hertz) / sample_rate % 1 - 0.5
    noise = np.random.default_rng(0).normal(0, 0.003, len(times))
    return (0.3 * sawtooth * np.sin(11 * times) ** 2 + noise).astype(np.float32)


def read_classes(source: Source, logits: np.ndarray) -> tuple[list[int], Units]:
    """The source's classes with the blank first, and what they stand for.

    Args:
        source: Its `vocab.json` and `tokenizer_config.json` name the classes.
        logits: `[time, classes]` outputs of its head for `probe_waveform`.
    """
    count = logits.shape[1]
    vocabulary = source.document("vocab.json")
    if len(vocabulary) < count:
        vocabulary |= source.document("added_tokens.json")
    if not all(isinstance(number, int) for number in vocabulary.values()):
        raise InputError(f"The vocab.json of {source.name} must map each token to a number.")
    named = {number: token for token, number in vocabulary.items()}
    tokens = [named.get(k, f"<class{k}>") for k in range(count)]
    tokenizer = source.document("tokenizer_config.json")
    delimiter = _token(tokenizer.get("word_delimiter_token") or "|")

    blank = _blank(source, tokens, delimiter, logits)
    order = [blank, *(k for k in range(count) if k != blank)]
    symbols = [tokens[k] for k in order[1:]]
    if not vocabulary:
        _LOG.warning("%s has no vocab.json, so its classes are only numbers.", source.name)
        return order, ExternalClasses(count)
    if "Phoneme" in (tokenizer.get("tokenizer_class") or ""):
        return order, Phones(symbols)
    letters = "".join(symbol for symbol in symbols if not is_marker(symbol))
    if delimiter in symbols:
        # transformers writes both the delimiter and a space as a space.
        renamed = {" ": SECOND_SPACE, delimiter: " "}
        symbols = [renamed.get(symbol, symbol) for symbol in symbols]
    return order, Characters(symbols, spaced=not is_unspaced([letters]))


def _blank(source: Source, tokens: list[str], delimiter: str, logits: np.ndarray) -> int:
    """The class that `pad_token_id` names, unless the network fills its frames with another.

    Models from fairseq, for example, were trained with `<s>` as the blank.
    """
    declared = source.config.get("pad_token_id") or 0
    # Some models fill their pauses with the delimiter, which says nothing about the blank.
    classes = [k for k, token in enumerate(tokens) if token not in (delimiter, " ")]
    probabilities = np.zeros(logits.shape)
    odds = np.exp(logits[:, classes] - logits[:, classes].max(axis=1, keepdims=True))
    probabilities[:, classes] = odds / odds.sum(axis=1, keepdims=True)
    means = probabilities.mean(axis=0)
    emitted = int(means.argmax())
    fills_frames = np.mean(probabilities.argmax(axis=1) == emitted) > 0.5
    declared_mean = means[declared] if declared in range(len(tokens)) else 0.0
    if fills_frames and means[emitted] > _LEAST_ODDS_AGAINST_DECLARED_BLANK * declared_mean:
        finding = (
            f"{source.name} has pad_token_id {declared}, but where nothing is said its network "
            f"emits class {emitted}, `{tokens[emitted]}`"
        )
        is_letter = len(tokens[emitted]) == 1 and tokens[emitted].isalnum()
        if not is_letter:
            _LOG.info("%s. That class is taken as the blank.", finding)
            return emitted
        _LOG.warning("%s. Check that vocab.json belongs to these weights.", finding)
    if declared not in range(len(tokens)):
        raise InputError(
            f"The pad_token_id of {source.name} is not among its {len(tokens)} classes."
        )
    return int(declared)


def _token(described: Any) -> str:
    return str(described["content"] if isinstance(described, dict) else described)
