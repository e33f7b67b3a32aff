"""Trains a CTC model with a text head, a phone head or both. Run again, it resumes.

Usage: tfasr_train_ctc --data=DIR --save_dir=DIR
"""

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags
from tfasr.config import AugmentConfig, CtcConfig, EncoderConfig, RunConfig, TrainConfig


def main() -> None:
    flags = Flags(CtcConfig, EncoderConfig, TrainConfig, AugmentConfig, RunConfig)
    flags.add("data", "What tfasr_prepare wrote.", required=True, check=check.data_directory)
    flags.add(
        "save_dir",
        "Receives the best model, checkpoints and logs.",
        required=True,
        check=check.output_directory,
    )

    def action(_: list[str]) -> None:
        settings = {
            "encoder": flags.config(EncoderConfig),
            "ctc": flags.config(CtcConfig),
            "config": flags.config(TrainConfig),
            "augment": flags.config(AugmentConfig),
            "run": flags.config(RunConfig),
        }
        flags.check_paths()
        import_tensorflow()
        tfasr.training.train_ctc(flags.data, flags.save_dir, **settings)

    execute(__doc__, flags, action)
