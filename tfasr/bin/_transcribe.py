"""Prints one line of `id words` for each audio file. The id is the file's stem.

Usage: tfasr_transcribe --model=DIR AUDIO...

`-` reads audio from standard input. Search flags that are left out take the values stored with
the model, if it has any.
"""

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags
from tfasr.bin._model_inputs import add_input_flags, recordings
from tfasr.config import DecodeConfig
from tfasr.config._decoding import changed_search
from tfasr.formats._text import read_keyed


def main() -> None:
    flags = Flags(DecodeConfig)
    flags.add("model", "A model directory.", required=True, check=check.model_directory)
    flags.add("lexicon", "Pronunciations, in place of the model's own.", check=check.existing)
    flags.add("lm", "An ARPA language model, in place of the model's own.", check=check.existing)
    add_input_flags(flags, features=False)
    flags.add(
        "utt2spk",
        "Lines of `id speaker`, for models that normalise by speaker.",
        check=check.existing,
    )

    def action(paths: list[str]) -> None:
        flags.config(DecodeConfig)  # A wrong value shows before TensorFlow loads.
        audio = recordings(flags, paths)
        speakers = read_keyed(flags.utt2spk) if flags.utt2spk else None
        flags.check_paths()
        import_tensorflow()
        stored = tfasr.inference.stored_decode_config(flags.model)
        config = changed_search(
            stored, flags.changes(DecodeConfig), has_new_words=bool(flags.lexicon or flags.lm)
        )
        recognizer = tfasr.inference.Recognizer(
            flags.model, config=config, lexicon=flags.lexicon, lm=flags.lm
        )
        for key, text in recognizer.transcribe_all(audio, speakers=speakers):
            print(f"{key} {text}".strip(), flush=True)

    execute(__doc__, flags, action, positional=True)
