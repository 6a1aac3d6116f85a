# Runs the pull request's code, so its token is read-only. comment.yml posts the results.
name: Benchmarks

on: pull_request

permissions:
  contents: read

concurrency:
  group: benchmarks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1/4, 2/4, 3/4, 4/4]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install -c constraints.txt -e '.[all]'
      - uses: ./.github/actions/measure
        with:
          shard: ${{ matrix.shard }}
          pytest-args: benchmarks --opbench-device cpu

  # Runs once the variable OPBENCH_GPU_RUNNER holds a runner's label, and never for a fork.
  gpu:
    if: vars.OPBENCH_GPU_RUNNER != '' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.OPBENCH_GPU_RUNNER }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install -c constraints.txt -e '.[all]' 'jax[cuda12]' 'tensorflow[and-cuda]'
      - uses: ./.github/actions/measure
        with:
          pytest-args: benchmarks --opbench-device gpu

  summary:
    needs: [cpu, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: python -m pip install -c constraints.txt .
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: opbench-*
          merge-multiple: true
          path: results
      - run: |
          opbench report results/*.json --format markdown >> "$GITHUB_STEP_SUMMARY"
          opbench report results/*.json --format html -o report.html
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: full-report
          path: report.html
          overwrite: true
