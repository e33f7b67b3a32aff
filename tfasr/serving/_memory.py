"""Makes glibc return the memory of finished requests to the system."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8  # The number of this setting in malloc.h.


def use_one_heap() -> None:
    """Otherwise each thread has its own heap, which keeps the most memory that it ever held."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Returns the free pages inside the heap. glibc itself returns only those at its end."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
