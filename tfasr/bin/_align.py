"""Finds the times of words and phones, given the transcripts.

Usage: tfasr_align --model=DIR --output_dir=DIR --corpus=DIR [--split=NAME]
       tfasr_align --model=DIR --output_dir=DIR --text=FILE AUDIO...

It writes words.ctm, phones.ctm, textgrids/, and for Kaldi labels.ark, with a class every 10 ms.
"""

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.formats._recordings import transcribed_corpus, transcribed_files


def main() -> None:
    flags = Flags()
    flags.add("model", "A CTC or HMM model directory.", required=True)
    flags.add("output_dir", "Receives the alignments.", required=True)
    flags.add("corpus", "A corpus, one manifest, or one Kaldi data directory.")
    flags.add("split", "train, dev or test; by default all that the corpus has.")
    flags.add("text", "Lines of `id words`, where the id is an audio file's stem.")
    flags.add("lexicon", "Pronunciations, in place of the model's own.")
    flags.add("max_seconds", "Longer utterances are not aligned, but listed.", 600.0)
    flags.add("allow_pipes", "Run the commands in a Kaldi corpus.", True)

    def action(paths: list[str]) -> None:
        if flags.corpus and not (paths or flags.text):
            utterances = transcribed_corpus(flags.corpus, flags.split, flags.allow_pipes)
        elif paths and flags.text and not flags.corpus:
            utterances = transcribed_files(paths, flags.text)
        else:
            raise UsageError("Give --corpus, or else --text and audio files.")
        import_tensorflow()
        aligner = tfasr.inference.Aligner(
            flags.model, lexicon=flags.lexicon, max_seconds=flags.max_seconds
        )
        aligner.write(utterances, flags.output_dir)

    execute(__doc__, flags, action, positional=True)
