"""Takes a corpus to a scored, exported model and a report. Run again, it resumes.

Usage: tfasr_recipe --workdir=DIR [--corpus=DIR] [--task=ctc|hmm|enhance]

The defaults shown are those of --task=ctc with a corpus.
"""

import dataclasses

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags
from tfasr.config import RecipeConfig, recipe_defaults


def main() -> None:
    stages = [field.name for field in dataclasses.fields(RecipeConfig)]
    flags = Flags(*(getattr(recipe_defaults(), stage) for stage in stages))
    flags.add("workdir", "Receives the model, the report and all else.", required=True)
    flags.add("corpus", "By default, the embedded corpus of synthetic digits.")
    flags.add("task", "ctc or hmm for a recogniser, or enhance.", "ctc")
    flags.add("lexicon", "Pronunciations; by default the corpus's own.")
    flags.add("lm", "An ARPA language model; by default the corpus's own.")

    def action(_: list[str]) -> None:
        defaults = recipe_defaults(flags.task, demo=flags.corpus is None)
        config = RecipeConfig(**{stage: flags.config(getattr(defaults, stage)) for stage in stages})
        import_tensorflow()
        tfasr.recipes.run_recipe(
            flags.workdir,
            corpus=flags.corpus,
            task=flags.task,
            lexicon=flags.lexicon,
            lm=flags.lm,
            config=config,
        )

    execute(__doc__, flags, action)
