"""Plays the composite actions' own scripts, from a merge commit to the comment."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

yaml = pytest.importorskip("yaml")
DOT_GITHUB = Path(__file__).parents[2] / ".github"
BENCHMARKS = """
import ops

def test_changed(benchmark):
    benchmark(sum, range(ops.COUNT))

def test_untouched(benchmark):
    benchmark(sum, range(1000))
"""


def play(action, step_name, folder, **environment):
    steps = yaml.safe_load((DOT_GITHUB / "actions" / action / "action.yml").read_text())["runs"]["steps"]
    [step] = [step for step in steps if step.get("name") == step_name]
    environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | environment
    assert step["env"].keys() <= environment.keys()
    command = ["bash", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(command, cwd=folder, env=environment).returncode


def check_out_a_pull_request(tmp_path):
    """A clone of depth 2 at the merge of a regression into a branch that has moved on."""
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    (origin / "benchmarks").mkdir(parents=True)

    def git(*arguments):
        settings = ["-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.check_output(["git", *settings, *arguments], cwd=origin, text=True).strip()

    def commit(files):
        for name, text in files.items():
            (origin / name).write_text(text)
        git("add", ".")
        git("commit", "-m", "change")
        return git("rev-parse", "HEAD")

    git("init", "-b", "release")
    commit({"ops.py": "COUNT = 1000", "conftest.py": "", "benchmarks/test_ops.py": BENCHMARKS})
    git("switch", "-c", "topic")
    head = commit({"ops.py": "COUNT = 20000"})
    git("switch", "release")
    base = commit({"README": "moved on"})
    git("switch", "-c", "merge")
    git("merge", "--no-ff", "topic", "-m", "merge")
    git("clone", "--depth=2", origin.as_uri(), clone)
    return clone, base, head


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_from_a_merge_commit_to_the_comment(tmp_path, server, set_event, fork_run):
    clone, base, head = check_out_a_pull_request(tmp_path)
    results = tmp_path / "opbench-results"
    results.mkdir()

    def measure(shard, fail):
        inputs = {"PYTEST_ARGS": "benchmarks\n-k 'not absent'\n", "THRESHOLD": "100", "NAME": "cpu"}
        runner = {"RUNNER_TEMP": str(results), "GITHUB_OUTPUT": str(tmp_path / "output")}
        return play("measure", "Compare", clone, SHARD=shard, FAIL_ON_REGRESSION=fail, **inputs, **runner)

    assert measure("1/1", fail="true") == 1
    (results / "opbench-cpu-1-of-1.json").unlink()
    assert [measure(shard, fail="false") for shard in ["1/2", "2/2"]] == [0, 0]

    server.add_pull(7, head)
    set_event(workflow_run=fork_run | {"head_sha": head})
    summary = tmp_path / "summary.md"
    assert (
        play("comment", "Comment", tmp_path, RUNNER_TEMP=str(tmp_path), GITHUB_STEP_SUMMARY=str(summary)) == 0
    )
    [posted] = server.comments
    assert "| slower | `benchmarks/test_ops.py::test_changed` |" in posted["body"]
    assert "test_untouched" in posted["body"]
    assert f"opbench compare {base[:12]} --threshold 100 -- " in posted["body"]
    assert "incomplete" not in posted["body"]
    assert "git fetch origin pull/7/merge" in posted["body"]
    assert "-k 'not absent'" in posted["body"]
    assert all(line in posted["body"] for line in summary.read_text().splitlines())


def test_actions_are_pinned_by_commit():
    used = [
        name for path in DOT_GITHUB.rglob("*.yml") for name in re.findall(r"uses: (\S+)", path.read_text())
    ]
    assert used
    assert [name for name in used if not re.fullmatch(r"\./.+|.+@[0-9a-f]{40}", name)] == []
