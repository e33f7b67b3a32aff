"""What this machine's processor offers."""

import os
from pathlib import Path

_DOT_PRODUCT_FLAGS = {"avx512_vnni", "avx_vnni", "asimddp"}


def available_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_int8_dot_products() -> bool:
    """Whether int8 products are faster than float32's, as they are with VNNI."""
    description = Path("/proc/cpuinfo")
    return description.exists() and bool(_DOT_PRODUCT_FLAGS & set(description.read_text().split()))
