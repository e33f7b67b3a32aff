"""Compiles custom_ops/ into the package. All other settings are in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext


def _library(name: str, *globs: str) -> Extension:
    return Extension(
        name,
        sources=sorted(str(path) for glob in globs for path in Path("custom_ops").glob(glob)),
        depends=sorted(map(str, Path("custom_ops").rglob("*.h"))),
        language="c++",
        extra_compile_args=[
            *("-std=c++17", "-O3", "-g0", "-Wall", "-Wextra", "-fvisibility=hidden", "-fno-wrapv"),
            *("-fopenmp-simd", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"),
        ],
        extra_link_args=["-pthread"] if sys.platform == "linux" else [],
    )


class _BuildLibrary(build_ext):
    """Builds plain shared libraries, which TensorFlow or ctypes loads and Python never imports."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"


class _Wheel(bdist_wheel):
    """The libraries do not use Python's C API, so one wheel serves all Python versions."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        # TensorFlow is not linked: its symbols are found when the library is loaded.
        _library("tfasr.ops.libtfasr", "*.cc", "tensorflow/*.cc"),
        _library(
            "tfasr.decoding.libsearch", "search/*.cc", "automaton.cc", "parallel.cc", "viterbi.cc"
        ),
    ],
    cmdclass={"build_ext": _BuildLibrary, "bdist_wheel": _Wheel},
)
