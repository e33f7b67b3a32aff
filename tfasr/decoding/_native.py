"""Loads libsearch.so, the native code of this package. Its calls release the GIL."""

import ctypes
import functools
from ctypes import c_float, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any

from tfasr._errors import InputError

# The arguments of the functions in custom_ops/search/c_interface.cc, less their prefix `Tfasr`.
_ARGUMENTS = {
    "NewGraph": (c_void_p,),
    "ExtendGraph": (c_void_p, c_void_p, c_void_p, c_int32),
    "DeleteGraph": (c_void_p,),
    "NewSearch": (c_void_p, c_void_p),
    "DeleteSearch": (c_void_p,),
    "Advance": (c_void_p, c_void_p, c_int64, c_int64),
    "Best": (c_void_p,),
    "Rescored": (c_void_p, c_void_p, c_int64),
    "NBest": (c_void_p, c_void_p, c_int64, c_void_p),
    "Samples": (c_void_p, c_float, c_int32),
    "WordArcs": (c_void_p, c_float, c_int64, c_void_p),
    "Viterbi": (c_void_p, c_void_p, c_int32, c_int64, c_int64, c_int64, c_void_p),
}


def call(name: str, *arguments: Any) -> int:
    """Calls a function that returns an address, and raises its error if it returns none."""
    address = getattr(library(), f"Tfasr{name}")(*arguments)
    if not address:
        raise InputError(f"The search failed: {library().TfasrSearchError().decode()}")
    return int(address)


@functools.cache
def library() -> ctypes.CDLL:
    """The library, with the types of its functions declared."""
    path = Path(__file__).with_name("libsearch.so")
    if not path.exists():
        raise ImportError(f"{path} is missing. Build it with `pip install .` in tfasr's folder.")
    loaded = ctypes.CDLL(str(path))
    for name, arguments in _ARGUMENTS.items():
        function = getattr(loaded, f"Tfasr{name}")
        function.argtypes, function.restype = arguments, c_void_p
    loaded.TfasrSearchError.restype = ctypes.c_char_p
    return loaded
