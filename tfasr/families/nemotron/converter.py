"""Reads a Nemotron model in transformers' layout."""

import dataclasses
from typing import Any

from tfasr._errors import InputError
from tfasr.families.family import Converted
from tfasr.families.nemotron.architecture import Architecture
from tfasr.families.parakeet import converter as parakeet
from tfasr.families.renaming import Renaming
from tfasr.families.settings import check_choices, preprocessor_config, with_defaults
from tfasr.families.source import Source

_PROMPTED_TYPE = "nemotron3_5_asr"
_MOST_CONTEXT_FRAMES = 1000

# What transformers assumes where a config is silent.
_NUM_CLASSES = {"nemotron_asr_streaming": 1025, _PROMPTED_TYPE: 13088}
_LOOK_AHEADS = [13, 6, 1, 0]
_PROMPT_DEFAULTS = {"num_prompts": 128, "prompt_intermediate_size": 2048}
_DEFAULT_PROMPT = 101
# Runs of languages with consecutive prompts, by the prompt of the first.
_PROMPT_RUNS = {
    0: "en",
    3: "es zh",
    6: "hi ar fr de ja ru",
    13: "pt ko it nl pl tr uk ro el cs hu sv da fi no sk hr bg lt th vi id ms bn ur fa ta te mr gu",
    43: "kn ml si ne km sw am ha zu yo ig af rw so ny ln or et lv sl",
    64: "he ku az ka hy uz tg ky",
    80: "qu ay gn",
    96: "mi",
    98: "sm to",
    102: "mt nb nn",
}


def check(source: Source) -> None:
    """Refuses a variant that tfasr cannot run."""
    _architecture(source)
    parakeet.transducer_layer(source)


def convert(source: Source) -> Converted:
    """Returns the encoder and its one head, which is named `text`."""
    architecture, usual_count = _architecture(source), _NUM_CLASSES[source.config["model_type"]]
    count = with_defaults(source, source.config, {"vocab_size": usual_count})["vocab_size"]
    blank = source.config.get("blank_token_id", usual_count - 1)
    renaming = Renaming(source.weights(), source.name)
    if architecture.num_prompts:
        width, inner = architecture.width, architecture.prompt_width
        expand_shape, theirs = (width + architecture.num_prompts, inner), "prompt_projector"
        renaming.dense("encoder/prompt/expand", f"{theirs}.linear_1", shape=expand_shape)
        renaming.dense("encoder/prompt/contract", f"{theirs}.linear_2", shape=(inner, width))
    return parakeet.convert_weights(source, renaming, architecture, count, blank)


def _architecture(source: Source) -> Architecture:
    shared = dataclasses.asdict(parakeet.read_architecture(source))
    frontend, processor = preprocessor_config(source), source.document("processor_config.json")
    check_choices(source, frontend, {"mel_filters_dtype": ("float32", "bfloat16")})
    config = with_defaults(
        source, source.config.get("encoder_config") or {}, {"sliding_window": 71}
    )
    left_context = config["sliding_window"] - 1
    _check_numbers(source, "sliding_window", [left_context], _MOST_CONTEXT_FRAMES)
    return Architecture(
        **shared,
        left_context=left_context,
        look_aheads=_look_aheads(source, config, processor),
        has_rounded_filters=frontend.get("mel_filters_dtype") == "bfloat16",
        **_prompt_sizes(source, processor),
    )


def _look_aheads(source: Source, config: dict[str, Any], processor: dict[str, Any]) -> list[int]:
    """The processor's default comes first, since transformers passes that one to the model."""
    supported = processor.get("supported_num_lookahead_tokens") or _LOOK_AHEADS
    _check_numbers(source, "supported_num_lookahead_tokens", supported, _MOST_CONTEXT_FRAMES)
    default = processor.get("default_num_lookahead_tokens")
    if default is None:
        default = config.get("default_num_lookahead_tokens", supported[0])
    _check_numbers(source, "default_num_lookahead_tokens", [default], _MOST_CONTEXT_FRAMES)
    return list(dict.fromkeys([default, *supported]))


def _prompt_sizes(source: Source, processor: dict[str, Any]) -> dict[str, Any]:
    if source.config["model_type"] != _PROMPTED_TYPE:
        return {"num_prompts": 0, "prompt_width": 0, "default_prompt": 0, "prompts": {}}
    config = with_defaults(source, source.config, _PROMPT_DEFAULTS)
    count, by_name = config["num_prompts"], processor.get("prompt_dictionary")
    if by_name is None:
        by_name = {
            code: prompt
            for first, codes in _PROMPT_RUNS.items()
            for prompt, code in enumerate(codes.split(), first)
            if prompt < count
        }
    prompts = list(by_name.values()) if isinstance(by_name, dict) else None
    _check_numbers(source, "prompt_dictionary", prompts, count)
    default = by_name.get("auto", config.get("default_prompt_id", _DEFAULT_PROMPT))
    _check_numbers(source, "default_prompt_id", [default], count)
    return {
        "num_prompts": count,
        "prompt_width": config["prompt_intermediate_size"],
        "default_prompt": default,
        "prompts": _by_language(by_name),
    }


def _by_language(by_name: dict[str, int]) -> dict[str, int]:
    """A language without a prompt of its own, such as `zh`, gets that of its first region."""
    prompts: dict[str, int] = {}
    for name, prompt in by_name.items():
        if len(code := name.partition("-")[0]) == 2:
            prompts.setdefault(code, by_name.get(code, prompt))
    return dict(sorted(prompts.items()))


def _check_numbers(source: Source, key: str, numbers: Any, limit: int) -> None:
    if not (isinstance(numbers, list) and all(type(n) is int and 0 <= n < limit for n in numbers)):
        raise InputError(
            f"The config of {source.name} is damaged: {key} needs whole numbers below {limit}."
        )
