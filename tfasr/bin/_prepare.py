"""Turns a corpus into shards and statistics for the trainers.

Usage: tfasr_prepare --corpus=DIR --output=DIR [--lexicon=FILE]
"""

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags
from tfasr.config import FrontendConfig, JobConfig, PrepareConfig


def main() -> None:
    flags = Flags(FrontendConfig, PrepareConfig, JobConfig)
    flags.add("corpus", "A SphinxTrain, Kaldi, manifest or LibriSpeech corpus.", required=True)
    flags.add("output", "The data directory to write.", required=True)
    flags.add("lexicon", "Pronunciations; by default the corpus's own.")

    def action(_: list[str]) -> None:
        frontend, config = flags.config(FrontendConfig), flags.config(PrepareConfig)
        job = flags.config(JobConfig)
        import_tensorflow()
        tfasr.data.prepare_corpus(
            flags.corpus,
            flags.output,
            lexicon=flags.lexicon,
            frontend=frontend,
            config=config,
            job=job,
        )

    execute(__doc__, flags, action)
