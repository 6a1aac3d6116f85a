name: opbench check
description: >-
  Merges the results of the measure action's jobs, and fails as `opbench compare` would have for them all.
  Use it in a job that needs those jobs and has `if: always()`, and make that job required.

inputs:
  jobs:
    description: The results of the measuring jobs, as `join(needs.*.result, ' ')` gives them.
    required: true

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.12"

    - name: Install opbench
      shell: bash
      run: python -I -m pip install "$GITHUB_ACTION_PATH/../../.."

    - name: Download the results
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: opbench-*
        merge-multiple: true
        path: ${{ runner.temp }}/opbench-results

    - name: Check
      shell: bash
      env:
        JOBS: ${{ inputs.jobs }}
      # A job that uploaded nothing leaves no trace in the others' files, unless it was one of their shards.
      run: |
        shopt -s nullglob
        results=("$RUNNER_TEMP"/opbench-results/*.json)
        [[ ${#results[@]} != 0 ]] || { echo "::error::No job uploaded a result."; exit 3; }
        opbench report "${results[@]}" --format html -o "$RUNNER_TEMP/report.html"
        opbench report "${results[@]}" --format markdown --check >> "$GITHUB_STEP_SUMMARY" || {
          status=$?
          echo "::error::The benchmarks did not pass. This run's summary says why."
          exit "$status"
        }
        if [[ $JOBS != *success* || $JOBS == *failure* || $JOBS == *cancelled* ]]; then
          echo "::error::A measuring job did not succeed, so benchmarks may be missing."
          exit 3
        fi

    - name: Upload the full report
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: full-report
        path: ${{ runner.temp }}/report.html
        if-no-files-found: ignore
        overwrite: true
