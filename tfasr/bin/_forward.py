"""Writes a network's outputs, or its scaled log-likelihoods, as a Kaldi archive.

Usage: tfasr_forward --model=DIR --features=RSPECIFIER [--priors=FILE] [--output=WSPECIFIER]
       tfasr_forward --model=DIR [--output=WSPECIFIER] AUDIO...

--features also takes a list of record files, such as the --dev_list of tfasr_train_dnn. Each file's
stem is then its id.
"""

import logging
from collections.abc import Iterator

import numpy as np

import tfasr
from tfasr._errors import SomeFailed
from tfasr._frameworks import import_tensorflow
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags
from tfasr.bin._model_inputs import add_input_flags, features_or_recordings
from tfasr.config import JobConfig
from tfasr.formats import write_table


def main() -> None:
    flags = Flags(JobConfig)
    flags.add("model", "A model directory.", required=True, check=check.model_directory)
    add_input_flags(flags, with_record_lists=True)
    flags.add(
        "output",
        "ark:FILE, ark,t:FILE, ark,scp:FILE,FILE or `ark:| COMMAND`.",
        "ark:-",
        check=check.wspecifier,
    )
    flags.add("head", "By default the first. A softmax head gives log posteriors.")
    flags.add("priors", "A file from tfasr_priors, or `model` for those of the training data.")
    flags.add("prior_scale", "Multiplies the log prior before it is subtracted.", 1.0)
    flags.show_first("model", "output", "head")
    flags.group("Likelihoods", "priors", "prior_scale")

    def action(paths: list[str]) -> None:
        inputs, job = features_or_recordings(flags, paths), flags.config(JobConfig)
        flags.refuse_without("priors", "prior_scale")
        if flags.priors and flags.priors != "model":
            check.existing(flags.priors)
        flags.check_paths()
        import_tensorflow()
        outputs = tfasr.inference.forward(
            flags.model,
            inputs,
            head=flags.head,
            priors=flags.priors,
            prior_scale=flags.prior_scale,
            allow_pipes=flags.allow_pipes,
            job=job,
        )
        failed: list[SomeFailed] = []

        def finished() -> Iterator[tuple[str, np.ndarray]]:
            try:
                yield from outputs
            except SomeFailed as error:  # The others are worth keeping.
                failed.append(error)

        count = write_table(flags.output, finished())
        if failed:
            raise failed[0]
        logging.getLogger(__name__).log(
            logging.INFO if count else logging.WARNING, "Wrote %d utterances.", count
        )

    execute(__doc__, flags, action, positional=True)
