name: opbench measure
description: >-
  Compares a pull request's benchmarks with its base, and uploads the result for the comment action.
  Check out with fetch-depth 2 and install the project first.

inputs:
  pytest-args:
    description: What to measure, quoted as in a shell.
    default: benchmarks
  threshold:
    description: The smallest change worth reporting, in percent.
    default: "5"
  shard:
    description: This job's share of the benchmarks, as K/N.
    default: 1/1
  name:
    description: Tells this job's result from those of other jobs with the same shard.
    default: ${{ github.job }}
  fail-on-regression:
    description: Whether a slower benchmark fails the job. An incomplete run always does.
    default: "false"

runs:
  using: composite
  steps:
    - name: Install opbench, unless the project did
      shell: bash
      run: command -v opbench || python -m pip install "$GITHUB_ACTION_PATH/../../.."

    - name: Compare
      id: compare
      shell: bash
      env:
        PYTEST_ARGS: ${{ inputs.pytest-args }}
        THRESHOLD: ${{ inputs.threshold }}
        SHARD: ${{ inputs.shard }}
        NAME: ${{ inputs.name }}
        FAIL_ON_REGRESSION: ${{ inputs.fail-on-regression }}
      # The checkout is the merge commit, whose first parent is the base. Exit 1 means slower.
      run: |
        name="opbench-$NAME-${SHARD/\//-of-}"
        result="$RUNNER_TEMP/$name.json"
        printf 'name=%s\nresult=%s\n' "$name" "$result" >> "$GITHUB_OUTPUT"
        eval "set -- ${PYTEST_ARGS//$'\n'/ }"
        opbench compare 'HEAD^1' --threshold "$THRESHOLD" --shard "$SHARD" --json "$result" -- "$@" && exit
        status=$?
        [[ $status == 1 && -s $result && $FAIL_ON_REGRESSION != true ]] || exit "$status"

    - name: Upload the result
      if: ${{ !cancelled() && steps.compare.outputs.result }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.compare.outputs.name }}
        path: ${{ steps.compare.outputs.result }}
        if-no-files-found: error
        overwrite: true

    # One shard of several would report the others as missing.
    - name: Summarize
      if: ${{ !cancelled() && steps.compare.outputs.result && inputs.shard == '1/1' }}
      shell: bash
      env:
        RESULT: ${{ steps.compare.outputs.result }}
      run: opbench report "$RESULT" --format markdown >> "$GITHUB_STEP_SUMMARY"
