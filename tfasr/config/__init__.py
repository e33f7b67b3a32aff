"""The settings of every job, as frozen dataclasses. Each field is also a command-line flag."""

from tfasr.config._data import AugmentConfig, FrontendConfig, JobConfig, PrepareConfig
from tfasr.config._training import CtcConfig, EncoderConfig, RunConfig, TrainConfig

__all__ = ["AugmentConfig", "CtcConfig", "EncoderConfig", "FrontendConfig", "JobConfig", "PrepareConfig", "RunConfig", "TrainConfig"]
