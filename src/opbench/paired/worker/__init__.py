"""The worker's end of the engine.

The controller copies this folder and runs it as `opbench_worker`, because the compared checkout may
hold another opbench, and the compared environment none. So it imports only the standard library,
pytest and itself (relatively), and runs on Python 3.8.

Requests and replies are JSON lines. The worker speaks first, with its `pid`, then answers:

    open     run a test up to its `benchmark` call   -> "ready", or the test's "outcome"
    time     make `lead_in` calls, then time `calls` -> "seconds" per call
    pin      stay on `core`, or leave it             -> "pinned"
    close    let the test finish                     -> "outcome"
    release  tear down the fixtures of wider scope

It exits at the end of its input.
"""
