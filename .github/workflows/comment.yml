# Has a token that can write, so it runs only the default branch's code and reads results as data.
name: Benchmark comment

on: # zizmor: ignore[dangerous-triggers] the only way to comment on a fork's pull request
  workflow_run:
    workflows: [Benchmarks]
    types: [completed]

permissions: {}

# Two runs at once could both find no comment, and both create one.
concurrency:
  group: comment-${{ github.event.workflow_run.head_repository.full_name }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    # Also after a run that was stopped, or its pull request would keep the verdicts of an earlier one.
    if: contains(fromJSON('["success", "failure", "cancelled", "timed_out"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/comment
