"""Subword units, by SentencePiece's unigram model."""

import base64
import functools
import io
from collections.abc import Iterable, Sequence
from typing import Any, Self

import sentencepiece

from tfasr._errors import InputError
from tfasr.formats.words import Alphabet
from tfasr.units.units import Units

_WORD_START = "\u2581"
_MOST_SENTENCES = 1_000_000


class Subwords(Units):
    """`model` is a SentencePiece model in base 64. `train` makes one."""

    def __init__(self, model: str, spaced: bool = True) -> None:
        self._model, self.spaced = model, spaced
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(model))
        pieces = self._pieces
        real = (i for i in range(len(pieces)) if not (pieces.is_unknown(i) or pieces.is_control(i)))
        super().__init__(map(pieces.id_to_piece, real))

    @classmethod
    def train(
        cls,
        texts: Sequence[str],
        size: int = 0,
        characters: Iterable[str] = (),
        *,
        spaced: bool = True,
    ) -> Self:
        """Learns at most `size` pieces, with `characters`. 0 chooses by the amount of text."""
        sample = [text for text in texts[:: len(texts) // _MOST_SENTENCES + 1] if text]
        sample = sample if spaced else ["".join(text.split()) for text in sample]
        required = sorted({*characters, *"".join(sample)} - {" "})
        if 0 < size <= len(required):
            raise InputError(
                f"num_subwords must exceed the {len(required)} characters; got {size}."
            )
        # About 100 pieces beyond the characters for 5 hours of speech, and 1,000 for 1,000 hours.
        size = size or len(required) + min(round(0.2 * sum(map(len, sample)) ** 0.5), 1000) + 1
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*sample, *required]),
            model_writer=(model := io.BytesIO()),
            vocab_size=size + 1,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=1 << 20,
            add_dummy_prefix=spaced,
            bos_id=-1,
            eos_id=-1,
            num_threads=1,  # More would round differently, and a resumed run needs the same pieces.
            minloglevel=2,
        )
        return cls(base64.b64encode(model.getvalue()).decode(), spaced)

    def split(self, text: str) -> list[str]:
        text = text if self.spaced else "".join(text.split())
        return list(self._pieces.encode(self._alphabet.spell(text), out_type=str))

    def spelling(self, symbol: str) -> str:
        return symbol.replace(_WORD_START, " ")

    def get_config(self) -> dict[str, Any]:
        return {"model": self._model, "spaced": self.spaced}

    @functools.cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(set("".join(self.spellings)))
