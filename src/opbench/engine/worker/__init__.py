"""The worker's end of the engine.

The controller copies this folder and runs it as `opbench_worker`, because the compared checkout may
hold another opbench, and the compared environment none. So it imports only the standard library,
pytest and itself (relatively), and runs on Python 3.8.

Requests and replies are JSON lines. The worker answers its job with its `pid` and `catalog`, and then:

    open     get `benchmark` ready to be called        -> its "rounds" and "facts"
    time     make `lead_in` calls, then time `batches` -> "seconds" per call, and the "fastest"
    probe    examine it, untimed, in the way `kind`    -> what was "found"
    pin      stay on `core`, or leave it               -> "pinned"
    close    let it finish and check itself            -> more "facts"
    watch    run it through, untimed                   -> the footprint that was "found"
    release  tear down the fixtures of wider scope

Any answer may instead be a "failure", which also closes the benchmark, or a "refusal", which ends the
run. The worker exits at the end of its input.
"""
