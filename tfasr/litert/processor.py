"""What this machine's processor offers."""

import functools
from pathlib import Path

import loky

_DOT_PRODUCT_FLAGS = {"avx512_vnni", "avx_vnni", "asimddp"}
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}


@functools.cache
def available_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    return int(loky.cpu_count())


def has_int8_dot_products() -> bool:
    """Whether int8 products are faster than float32's, as they are with VNNI."""
    return _has_any(_DOT_PRODUCT_FLAGS)


def has_bfloat16_products() -> bool:
    """Whether oneDNN multiplies bfloat16 matrices without first widening them."""
    return _has_any(_BFLOAT16_FLAGS)


def _has_any(flags: set[str]) -> bool:
    description = Path("/proc/cpuinfo")
    return description.exists() and bool(flags & set(description.read_text().split()))
