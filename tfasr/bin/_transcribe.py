"""Prints one line of `id words` for each audio file. The id is the file's stem.

Usage: tfasr_transcribe --model=DIR AUDIO...

`-` reads audio from standard input. Search flags that are left out take the values stored with
the model, if it has any.
"""

from contextlib import ExitStack, closing
from typing import Any

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags
from tfasr.bin._model_inputs import add_input_flags, features_or_recordings
from tfasr.config import DecodeConfig
from tfasr.config._decoding import changed_search
from tfasr.formats._kaldi_tables import Table
from tfasr.formats._text import read_keyed


def main() -> None:
    flags = Flags(DecodeConfig)
    flags.add("model", "A model directory.", required=True, check=check.model_directory)
    flags.add("extra_lexicon", "More words and variants, beside the model's.", check=check.existing)
    flags.add("lexicon", "Pronunciations, in place of the model's own.", check=check.existing)
    flags.add("lm", "An ARPA language model, in place of the model's own.", check=check.existing)
    add_input_flags(flags)
    flags.add(
        "utt2spk",
        "Lines of `id speaker`, for models that normalise by speaker.",
        check=check.existing,
    )

    def action(paths: list[str]) -> None:
        flags.config(DecodeConfig)  # A wrong value shows before TensorFlow loads.
        inputs: Any = features_or_recordings(flags, paths)
        speakers = read_keyed(flags.utt2spk) if flags.utt2spk else None
        flags.check_paths()
        import_tensorflow()
        stored = tfasr.inference.stored_decode_config(flags.model)
        config = changed_search(
            stored,
            flags.changes(DecodeConfig),
            has_new_words=bool(flags.lexicon or flags.extra_lexicon or flags.lm),
        )
        recognizer = tfasr.inference.Recognizer(
            flags.model,
            config=config,
            lexicon=flags.lexicon,
            extra_lexicon=flags.extra_lexicon,
            lm=flags.lm,
        )
        with ExitStack() as stack:
            if isinstance(inputs, str):
                inputs = stack.enter_context(closing(Table(inputs, allow_pipes=flags.allow_pipes)))
            for key, text in recognizer.transcribe_all(inputs, speakers=speakers):
                print(f"{key} {text}".strip(), flush=True)

    execute(__doc__, flags, action, positional=True)
