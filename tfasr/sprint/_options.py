"""RETURNN's `sprint_opts`, and the command line that they stand for."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfasr._errors import InputError

_DEFAULTS = {
    "sprintExecPath": None,
    "sprintConfigStr": "",
    "minPythonControlVersion": 2,
    "numInstances": 1,
    "usePythonSegmentOrder": None,
    "sprintControlConfig": None,
    "timeout": 300.0,
}
_MODULE, _FOLDER = "tfasr_control", Path(__file__).with_name("_child")


@dataclass(frozen=True)
class Options:
    """`kind` is what the children give: automata or losses."""

    kind: str
    executable: str
    arguments: tuple[str, ...]
    control: str
    instances: int
    timeout_seconds: float

    def command(self, descriptor: int) -> list[str]:
        """The command line of a child that talks over the socket `descriptor`."""
        config = f"tfasr_fd:{descriptor},{self.control}"
        settings = {
            "python-control-enabled": "true",
            "pymod-path": _FOLDER,
            "pymod-name": _MODULE,
            "pymod-config": config,
        }
        if self.kind == "losses":
            settings |= {
                "python-segment-order": "true",
                "python-segment-order-pymod-path": _FOLDER,
                "python-segment-order-pymod-name": _MODULE,
                "python-segment-order-config": config,
                "python-segment-order-allow-copy": "false",
            }
        # RASR only warns when it leaves a word out of an automaton, so that warning must reach us.
        warnings = [
            "--*.orthographic-parser.warning.channel=stderr",
            "--*.channels.stderr.unbuffered=true",
        ]
        ours = [f"--*.{name}={value}" for name, value in settings.items()]
        return [self.executable, *ours, *self.arguments, *warnings]


def parse_options(sprint_opts: Mapping[str, Any], kind: str) -> Options:
    """Checks the dictionary, and expands its arguments."""
    if unknown := sorted(set(sprint_opts) - set(_DEFAULTS)):
        raise InputError(f"sprint_opts has no key {unknown[0]}; it takes {', '.join(_DEFAULTS)}.")
    given: dict[str, Any] = {**_DEFAULTS, **sprint_opts}
    if not given["sprintExecPath"]:
        raise InputError(
            "sprint_opts needs sprintExecPath: RASR's nn-trainer or lattice-processor."
        )
    if given["usePythonSegmentOrder"] not in (None, kind == "losses"):
        raise InputError(
            f"For {kind}, usePythonSegmentOrder must be {kind == 'losses'} or left out."
        )
    if int(given["numInstances"]) < 1 or not float(given["timeout"]) > 0:
        raise InputError("numInstances and timeout must be positive.")
    control = {
        **(given["sprintControlConfig"] or {}),
        "minPythonControlVersion": int(given["minPythonControlVersion"]),
    }
    return Options(
        kind,
        os.fspath(given["sprintExecPath"]),
        _arguments(given["sprintConfigStr"]),
        ",".join(f"{name}:{value}" for name, value in control.items()),
        int(given["numInstances"]),
        float(given["timeout"]),
    )


def _arguments(config: Any) -> tuple[str, ...]:
    config = config() if callable(config) else config or ""
    if isinstance(config, str) and config.startswith("config:"):
        raise InputError(
            f"sprintConfigStr={config!r} points into a RETURNN config. Pass the string, list or "
            "function itself."
        )
    try:
        words = shlex.split(config) if isinstance(config, str) else map(str, config)
        expanded = (shlex.split(os.environ[w[1:]]) if w.startswith("$") else [w] for w in words)
        return tuple(word for words in expanded for word in words)
    except KeyError as error:
        raise InputError(f"sprintConfigStr uses ${error.args[0]}, which is not set.") from None
    except ValueError as error:
        raise InputError(f"Cannot split sprintConfigStr: {error}.") from None
