"""Takes a corpus to a scored, exported model and a report. Run again, it resumes.

Usage: tfasr_recipe --workdir=DIR [--corpus=DIR] [--task=ctc|hmm] [--lexicon=FILE] [--lm=FILE]
       tfasr_recipe --workdir=DIR [--corpus=DIR] --task=enhance [--noise=DIR]

The demo corpus has smaller defaults. For enhance, the network's flags are those of tfasr_train_dnn.
"""

import dataclasses
from collections.abc import Iterable

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.config import RecipeConfig, recipe_defaults
from tfasr.config._recipe import TASK_STAGES


def main() -> None:
    stages = {f.name: getattr(RecipeConfig(), f.name) for f in dataclasses.fields(RecipeConfig)}
    flags = Flags(*stages.values())
    flags.add("workdir", "Receives the model, the report and all else.", required=True)
    flags.add("corpus", "By default, the embedded corpus of synthetic digits.")
    flags.add("task", "ctc or hmm for a recogniser, or enhance.", "ctc")
    flags.add("lexicon", "Pronunciations; by default the corpus's own.")
    flags.add("lm", "An ARPA language model; by default the corpus's own.")
    flags.add("noise", "A folder of noise recordings, for enhance; by default synthetic noise.")

    def names(among: Iterable[str]) -> set[str]:
        return {field.name for stage in among for field in dataclasses.fields(stages[stage])}

    def action(_: list[str]) -> None:
        defaults = recipe_defaults(flags.task, demo=flags.corpus is None)
        used = TASK_STAGES[flags.task]
        if unused := sorted(filter(flags.given, names(stages) - names(used))):
            raise UsageError(f"--{unused[0]} does not go with --task={flags.task}.")
        config = RecipeConfig(**{stage: flags.config(getattr(defaults, stage)) for stage in used})
        import_tensorflow()
        files = {name: getattr(flags, name) for name in ("corpus", "lexicon", "lm", "noise")}
        tfasr.recipes.run_recipe(flags.workdir, task=flags.task, config=config, **files)

    execute(__doc__, flags, action)
