"""The flags that choose a model and its words, and the recogniser that they ask for."""

from typing import Any

import tfasr
from tfasr._storage import PathLike
from tfasr.bin import _paths as check
from tfasr.bin._flags import Flags
from tfasr.config import DecodeConfig
from tfasr.config.decoding import changed_search
from tfasr.model_store.locating import locate_model


def add_recognizer_flags(flags: Flags) -> None:
    """Adds --model, and the flags that give it other words."""
    flags.add(
        "model",
        "A model directory, a bundle, or a name on the Hugging Face Hub, such as "
        "nvidia/parakeet-tdt-0.6b-v3.",
        required=True,
        check=check.model_directory,
    )
    flags.add("extra_lexicon", "More words and variants, beside the model's.", check=check.existing)
    flags.add("lexicon", "Pronunciations, in place of the model's own.", check=check.existing)
    flags.add("lm", "An ARPA language model, in place of the model's own.", check=check.existing)
    flags.add("hotwords", "Names and phrases to favour, one on each line.", check=check.existing)
    flags.add(
        "grammar",
        "What may be said: JSGF, or one phrase on each line. Other speech gives [unk].",
        check=check.existing,
    )
    flags.add(
        "language",
        "The language that is spoken, as an ISO 639-1 code such as en. A model of several "
        "languages is held to it, which short clips need.",
    )
    flags.add(
        "end_silence",
        "The seconds without a word that end a live utterance. 0 is 0.8 for a causal model, and "
        "for any other 0.7, or 1.1 once the utterance has lasted 5 s.",
        0.0,
    )
    flags.add(
        "look_ahead",
        "For a Nemotron model, the seconds of later speech that it may wait for: 0, 0.08, 0.48 or "
        "1.04. -1 is the default of the model.",
        -1.0,
    )
    flags.group("Live audio", "end_silence", "look_ahead")
    flags.group("Words", "extra_lexicon", "lexicon", "lm")


def chosen_model(flags: Flags) -> PathLike:
    """The model's directory. A name on the Hub is imported, if this is its first use."""
    return locate_model(flags.model, trainable=flags.engine == "keras")


def chosen_recognizer(flags: Flags) -> Any:
    """Loads the model. The command must also have the flags of the search and of the engine."""
    model = chosen_model(flags)
    stored = tfasr.inference.stored_decode_config(model)
    config = changed_search(
        stored,
        flags.changes(DecodeConfig),
        has_new_words=bool(flags.lexicon or flags.extra_lexicon or flags.lm),
    )
    recognizer = tfasr.inference.Recognizer(
        model,
        config=config,
        lexicon=flags.lexicon,
        extra_lexicon=flags.extra_lexicon,
        lm=flags.lm,
        hotwords=flags.hotwords,
        grammar=flags.grammar,
        language=flags.language,
        end_silence=flags.end_silence or None,
        look_ahead=None if flags.look_ahead == -1 else flags.look_ahead,
        engine=flags.engine,
        threads=flags.threads,
    )
    _warn_of_unused_search_flags(flags, recognizer.search)
    return recognizer


def _warn_of_unused_search_flags(flags: Flags, search: str) -> None:
    if "nbest" in flags:
        flags.warn_of_unused(
            search=search, hotwords=flags.hotwords, grammar=flags.grammar, nbest=flags.nbest > 1
        )
    else:  # The command is a server, and any request may bring words or ask for alternatives.
        flags.warn_of_unused(search=search, hotwords=True, nbest=True)
