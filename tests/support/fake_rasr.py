"""Stands in for RASR: it loads the real module and makes the calls that RASR was seen to make.

A tag is `name/frames`. Some names misbehave on purpose.
"""

import importlib
import os
import socket
import sys
import time
from pathlib import Path

import numpy as np

OPTIONS = dict(
    argument.removeprefix("--").removeprefix("*.").split("=", 1) for argument in sys.argv[1:]
)
sys.modules["tfasr"] = sys.modules["pickle"] = None
sys.path.insert(0, OPTIONS["pymod-path"])
MODULE, CONFIG = importlib.import_module(OPTIONS["pymod-name"]), OPTIONS["pymod-config"]
CLASSES = 5


def misbehave(tag):
    name = tag.split("/")[0]
    if "pids" in OPTIONS:
        Path(OPTIONS["pids"], str(os.getpid())).touch()
    if name == "hang":
        time.sleep(120)
    if name == "meet":  # Returns only once a second instance is at work too.
        while len(list(Path(OPTIONS["pids"]).iterdir())) < 2:
            time.sleep(0.01)
    if name == "oov":
        print('<warning>skipping unknown word "ZORK"</warning>', file=sys.stderr, flush=True)
    if name in ("half", "stale"):
        link = socket.socket(fileno=os.dup(int(CONFIG.split(",")[0].split(":")[1])))
        reply = sys.modules["tfasr_wire"].encode({"id": 0, "tag": "other"})
        link.sendall(reply[:11] if name == "half" else reply)
    if name in ("half", "die"):
        print("<critical-error>out of luck</critical-error>", flush=True)
        os._exit(3)


def callback(action, segment_name, **arguments):
    misbehave(segment_name)
    if action == "calculate_criterion":
        assert (
            arguments["orthography"] == "YES " and arguments["output_error_type"] == "error-signal"
        )
        scores = arguments["posteriors"] * (not segment_name.startswith("none"))
        return float(np.square(scores).sum() / 2), scores
    assert action == "export_allophone_state_fsa_by_segment_name"
    if segment_name.startswith("unknown"):
        raise KeyError(f"unknown segment name '{segment_name}'")
    count = int(segment_name.split("/")[1])
    edges = [[0] * count, [1] * count, [k % CLASSES for k in range(count)]]
    return 2, count, np.array(edges, np.uint32).ravel(), np.full(count, count, np.float32)


def start(unit):
    arguments = {"reference": object(), "callback": callback, "version_number": 5, "config": CONFIG}
    return MODULE.init(name="Sprint.PythonControl", sprint_unit=unit, **arguments)


def segments():
    assert OPTIONS["python-segment-order"] == "true"
    names = ("good", "die", "hang", "skip", "none")
    known = [f"{name}/{frames}" for name in names for frames in range(20)]
    config = OPTIONS["python-segment-order-config"]
    return MODULE.getSegmentList(
        corpusName="c", segmentList=known, segmentsInfo=None, config=config
    )


def automata():
    control = start("NnTrainer.pythonControl")
    control.run_control_loop(callback=callback)
    control.exit()


def lattice():
    layer = MODULE.SprintNnPythonLayer(config=CONFIG)
    layer.setOutputDimension(size=CLASSES)
    assert layer.isTrainable() is True
    layer.setInputDimension(stream=0, size=1)
    layer.initializeNetworkParameters()
    assert layer.getNumberOfFreeParameters() == 0
    control = start("SegmentwiseNnTrainer")
    for tag in segments():
        misbehave(tag)
        if tag.startswith("skip"):
            continue
        features = np.zeros((1, int(tag.split("/")[1])), np.float32)
        scores = layer.forward(input=[features])
        assert scores.shape == (CLASSES, features.shape[1]) and scores.dtype == np.float32
        control.init_segment(segment_name=tag)
        control.notify_segment_loss(segment_name=tag, loss=float(np.square(scores).sum() / 2))
        (back,) = layer.backpropagate(errorSignalIn=scores)
        assert back.shape == features.shape
    layer.finalize()


def criterion():
    control = start("NnTrainer.pythonControl")
    for number, tag in enumerate(segments()):
        if not number:
            control.init_processing(input_dim=-1, output_dim=-1)
        absent = dict.fromkeys(("speaker_name", "features", "alignment", "soft_alignment"))
        control.process_segment(name=tag, orthography=b"YES ", **absent)
    control.exit()


{"automata": automata, "lattice": lattice, "criterion": criterion}[OPTIONS["route"]]()
