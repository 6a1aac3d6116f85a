import json
import os
import subprocess
import sys
import textwrap
import time
from types import SimpleNamespace

import psutil
import pytest

# Far wider than any noise, so that the verdicts here do not depend on the machine.
WIDE = ["--threshold", "300"]


class Project:
    """A scratch git repository that opbench runs on as a user would."""

    def __init__(self, folder):
        self.root = folder / "my project"
        self.temp = folder / "temp"
        self.outside = folder / "outside"
        for path in (self.root, self.temp, self.outside):
            path.mkdir()
        self.environment = {**os.environ, "TMPDIR": str(self.temp), "OUTSIDE": str(self.outside)}
        self.environment["COLUMNS"] = "120"
        # Each run starts a dozen workers, and the test tools' own plugins would double their start-up.
        self.environment["PYTEST_ADDOPTS"] = "-p no:hypothesispytest -p no:anyio -p no:jaxtyping"
        self.git("init", "--quiet", "--initial-branch=main")
        self.write({".gitignore": "__pycache__\n.pytest_cache\n.benchmarks\n"})

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=cwd or self.root, text=True).strip()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))

    def commit(self, files, message="change"):
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def start(self, module, *arguments, cwd=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", module, *map(str, arguments)]
        return subprocess.Popen(command, cwd=cwd or self.root, env=self.environment, **pipes)

    def finish(self, process, result=None):
        out, err = process.communicate(timeout=600)
        path = result or self.outside / "result.json"
        data = json.loads(path.read_text()) if path.exists() else {"benchmarks": []}
        path.unlink(missing_ok=True)
        rows = {row["id"].rpartition("::")[2]: row for row in data["benchmarks"]}
        verdicts = {name: row["verdict"] for name, row in rows.items()}
        return SimpleNamespace(
            code=process.returncode, out=out, err=err, data=data, rows=rows, verdicts=verdicts
        )

    def run(self, module, *arguments, cwd=None):
        return self.finish(self.start(module, *arguments, cwd=cwd))

    def start_compare(self, *arguments, cwd=None, result=None):
        result = result or self.outside / "result.json"
        return self.start("opbench", "compare", *WIDE, "--json", result, *arguments, cwd=cwd)

    def compare(self, *arguments, cwd=None):
        return self.finish(self.start_compare(*arguments, cwd=cwd))

    def leftovers(self):
        marked = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("OPBENCH_SCRATCH", "").startswith(str(self.temp.resolve()))
        ]
        return [*self.temp.glob("opbench-*"), *marked]

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    assert project.leftovers() == []


@pytest.fixture
def library(project):
    """A project on main whose one benchmark times `mylib.work`, and a way to write slower versions."""

    def source(size=1000):
        return f"def work():\n    return sum(range({size}))\n"

    test = "import mylib\n\ndef test_work(benchmark):\n    benchmark(mylib.work)\n"
    project.commit({"src/mylib/__init__.py": source(), "benchmarks/test_work.py": test})
    return source
