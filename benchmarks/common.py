"""What the core ops share: the dimensions of a small agent, and how each dtype rounds."""

OBSERVATION, ACTION, HIDDEN = 8, 3, 64
_AXES = {"batch": [256, 1, 4096, 65536], "obs": [OBSERVATION], "act": [ACTION], "hidden": [HIDDEN]}

WITH_SCRIPT = ("eager", "script", "compile", "cudagraph")
"""torch's modes for code that TorchScript accepts."""

RESOLUTION = {"float64": 2**-52, "float32": 2**-23, "float16": 2**-10, "bfloat16": 2**-7}
"""The gap between 1 and the next number."""
HALVES = ("float16", "bfloat16")


def axes(*names):
    return {name: _AXES[name] for name in names}


def actor_layers(obs, act, hidden):
    """(inputs, outputs) of two hidden layers, then of the heads for μ and log σ."""
    return [(obs, hidden), (hidden, hidden), (hidden, act), (hidden, act)]
