"""Settings for estimating a language model."""

from dataclasses import dataclass

from tfasr.config.base import Config, option


@dataclass(frozen=True, kw_only=True)
class LmConfig(Config):
    """An n-gram model with modified Kneser-Ney smoothing."""

    order: int = option(3, "The n of the longest n-grams.", least=1, most=10)
    max_ngrams: int = option(0, "Prune to so many, of all orders together; 0: keep all.", least=0)
    max_words: int = option(
        100_000_000, "A longer text is refused. Each word takes about 200 bytes.", least=1
    )


@dataclass(frozen=True, kw_only=True)
class NeuralLmConfig(Config):
    """An LSTM language model that rescores the graph search. It learns from --lm_text."""

    neural_lm_epochs: int = option(0, "Its passes over the text; 0: no such model.", least=0)
    neural_lm_units: int = option(512, "The width of its LSTM.", least=2)
