"""Prints one line of `id words` for each audio file. The id is the file's stem.

Usage: tfasr_transcribe --model=DIR AUDIO...

`-` reads audio from standard input. Search flags that are left out take the values stored with
the model, if it has any.
"""

import dataclasses
from pathlib import Path

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.config import DecodeConfig
from tfasr.formats._corpora.kaldi import read_wav_scp
from tfasr.formats._recordings import by_stem
from tfasr.formats._text import read_keyed


def main() -> None:
    flags = Flags(DecodeConfig)
    flags.add("model", "A model directory.", required=True)
    flags.add("lexicon", "Pronunciations, in place of the model's own.")
    flags.add("lm", "An ARPA language model, in place of the model's own.")
    flags.add("wav_scp", "Kaldi's list of recordings, in place of AUDIO.")
    flags.add("utt2spk", "Lines of `id speaker`, for models that normalise by speaker.")
    flags.add("allow_pipes", "Run the commands in --wav_scp.", True)

    def action(paths: list[str]) -> None:
        if bool(paths) == bool(flags.wav_scp):
            raise UsageError("Name audio files, or else give --wav_scp.")
        asked = flags.config(DecodeConfig)
        recordings = by_stem(paths) or read_wav_scp(
            Path(flags.wav_scp), allow_pipes=flags.allow_pipes
        )
        speakers = read_keyed(flags.utt2spk) if flags.utt2spk else None
        import_tensorflow()
        stored = tfasr.inference.stored_decode_config(flags.model)
        if stored.search != asked.search and (flags.given("search") or flags.lexicon or flags.lm):
            stored = dataclasses.replace(stored, search="auto", head="auto")
        recognizer = tfasr.inference.Recognizer(
            flags.model, config=flags.config(stored), lexicon=flags.lexicon, lm=flags.lm
        )
        for key, text in recognizer.transcribe_all(recordings, speakers=speakers):
            print(f"{key} {text}".strip(), flush=True)

    execute(__doc__, flags, action, positional=True)
