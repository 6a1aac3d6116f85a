import json
import subprocess
import sys
import textwrap

import pytest

HEADER = """\
import os, signal, time
import numpy as np
from opbench import Op

def declare(name, **options):
    return Op(name, inputs=lambda rng, size: (rng.standard_normal(8),), reference=lambda x: 2 * x, **options)

def add(op, function, variant="plain", framework="numpy", **options):
    op.implement(framework, variant=variant, **options)(lambda module: function)

double = declare("double")
"""


class Project:
    """A user's folder, and the real command run in it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def declare(self, text):
        self.write("benchmarks/test_ops.py", HEADER + textwrap.dedent(text))

    def start(self, *arguments):
        command = [sys.executable, "-P", "-m", "opbench", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.folder, encoding="utf-8", **pipes)

    def run(self, *arguments):
        with self.start(*arguments) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def read(self, name):
        return json.loads((self.folder / name).read_text())


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
