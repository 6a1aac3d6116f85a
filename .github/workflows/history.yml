# Catches slowdowns that were each too small to fail a pull request.
name: Benchmark history

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  history:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: pipx run uv pip install --system --torch-backend cpu -c constraints.txt -e '.[all]'

      - name: Start from the last tag, or else 50 commits back
        id: start
        # From HEAD^, so that the week of a release still has commits to measure.
        run: |
          if git rev-parse --verify --quiet 'HEAD^' > /dev/null; then
            tag=$(git describe --tags --abbrev=0 --first-parent 'HEAD^' 2> /dev/null) || tag=
            back=$(git rev-list --first-parent --max-count=51 HEAD | tail -n 1)
            echo "from=${tag:-$back}" >> "$GITHUB_OUTPUT"
          fi

      - name: Measure
        if: steps.start.outputs.from
        env:
          FROM: ${{ steps.start.outputs.from }}
        run: opbench history "$FROM" --budget 18000 --json history.json

      - name: Report
        if: ${{ !cancelled() && hashFiles('history.json') }}
        run: |
          opbench report history.json --format markdown >> "$GITHUB_STEP_SUMMARY"
          opbench report history.json --format html -o history.html

      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() && hashFiles('history.json') }}
        with:
          name: history
          path: history.*
