"""What the core ops share: the dimensions of a small agent. An op's size is its batch."""

OBSERVATION = 8
ACTION = 3
HIDDEN = 64
ACTOR_LAYERS = [(OBSERVATION, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, ACTION), (HIDDEN, ACTION)]
BATCH_SWEEP = (1, 4096, 65536)

WITH_SCRIPT = ("eager", "script", "compile", "cudagraph")
"""torch's modes for code that TorchScript accepts."""
