"""Finds the times of words and phones, and where the speech differs from its transcript.

Usage: tfasr_align --model=DIR --output_dir=DIR --corpus=DIR [--split=NAME]
       tfasr_align --model=DIR --output_dir=DIR --text=FILE AUDIO...
       tfasr_align --model=DIR --output_dir=DIR --transcript=FILE AUDIO

AUDIO is a file, or a folder of them. A file's id is its stem, as for tfasr_transcribe.

It writes words.ctm and phones.ctm with confidences, textgrids/, and for Kaldi labels.ark, with a
class every 10 ms. unmatched.ctm lists the words that were skipped, added or misread. The output
folder is also a corpus, of the speech that matches.
"""

from pathlib import Path

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._model_inputs import add_channel_flag, add_engine_flags, chosen_audio
from tfasr.formats.corpora.recordings import (
    transcribed_corpus,
    transcribed_files,
    transcribed_recording,
)
from tfasr.inference.aligner import align_all


def main() -> None:
    flags = Flags()
    flags.add(
        "model",
        "A model directory, a bundle, or a name on the Hugging Face Hub.",
        required=True,
        check=check.model_directory,
    )
    flags.add("output_dir", "Receives the alignments.", required=True, check=check.output_directory)
    flags.add(
        "corpus", "A corpus, one manifest, or one Kaldi data directory.", check=check.existing
    )
    flags.add("split", "train, dev or test; by default all that the corpus has.")
    flags.add(
        "text",
        "Texts by id: lines of `id words`, a table, or another form that tfasr_score reads.",
        check=check.existing,
    )
    flags.add(
        "transcript",
        "The whole text of one recording: as written, or in SRT or VTT.",
        check=check.existing,
    )
    flags.add("extra_lexicon", "More words and variants, beside the model's.", check=check.existing)
    flags.add("lexicon", "Pronunciations, in place of the model's own.", check=check.existing)
    flags.add("max_seconds", "Longer utterances are not aligned, but listed.", 36000.0)
    add_channel_flag(flags)
    add_engine_flags(flags)
    flags.add(
        "allow_pipes", "Run the commands that a corpus's files contain, as in wav.scp.", False
    )
    flags.show_first("model", "output_dir", "transcript", "text", "corpus")
    flags.group("Words", "extra_lexicon", "lexicon")
    flags.group("Reading a corpus", "split", "max_seconds", "allow_pipes")

    def action(paths: list[str]) -> None:
        if sum(map(bool, (flags.corpus, flags.text, flags.transcript))) != 1:
            raise UsageError("Give --corpus, or else --text or --transcript and audio files.")
        if flags.split and not flags.corpus:
            raise UsageError("--split goes with --corpus.")
        if flags.transcript and len(paths) == 1:
            utterances = transcribed_recording(paths[0], flags.transcript)
        elif flags.corpus and not paths:
            utterances = transcribed_corpus(flags.corpus, flags.split, flags.allow_pipes)
        elif flags.text and paths:
            utterances = transcribed_files(paths, flags.text)
        else:
            raise UsageError(
                "Name no audio with --corpus, some with --text, and one with --transcript."
            )
        flags.check_paths()
        aligner = tfasr.inference.Aligner(
            flags.model,
            lexicon=flags.lexicon,
            extra_lexicon=flags.extra_lexicon,
            max_seconds=flags.max_seconds,
            engine=flags.engine,
            threads=flags.threads,
        )
        chosen = ((key, chosen_audio(flags, audio), text) for key, audio, text in utterances)
        align_all(aligner, chosen, Path(flags.output_dir))

    execute(__doc__, flags, action, positional=True)
