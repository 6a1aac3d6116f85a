name: opbench comment
description: >-
  Posts the results of the measure action on their pull request, from a workflow_run workflow.
  It reads the artifacts as data and runs none of the pull request's code.

inputs:
  token:
    description: A token that may read actions and write pull requests.
    default: ${{ github.token }}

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
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ inputs.token }}

    - name: Comment
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        shopt -s nullglob
        results=("$RUNNER_TEMP"/opbench-results/*.json)
        opbench comment "${results[@]}"
        [[ ${#results[@]} == 0 ]] || opbench report "${results[@]}" --format markdown >> "$GITHUB_STEP_SUMMARY"
