"""Runs commands and keeps their results, in files that are fit to commit."""

import datetime
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from opbench.errors import UsageError
from opbench.results.files import read_result
from opbench.results.rankings import Ranking
from opbench.results.records import Comparison
from tools.findings.claims import Command, NotRun

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "tools" / "findings" / "results"
# The folders of an absolute path, whether POSIX or Windows. Not a URL, a test id or a fraction.
_FOLDERS = re.compile(r"(?<![\w/\\.…\])*])(?:/|[A-Z]:\\)(?:[^\s/\\'\":]+[/\\])+")


@dataclass(frozen=True)
class Saved:
    result: Ranking | Comparison
    date: str | None


def load(command: Command, folder: Path) -> Saved:
    path = folder / f"{command.name}.json"
    if not path.exists():
        raise NotRun("no result file")
    result, plain = read_result(path), json.loads(path.read_bytes())
    if plain.get("command", command.arguments) != command.arguments:
        raise NotRun("the result file is from another command")
    return Saved(result, plain.get("date"))


def variables_of(command: Command) -> dict[str, str]:
    names = Template(command.arguments).get_identifiers()
    if missing := [name for name in names if not os.environ.get(name)]:
        raise UsageError(f"{command.name} runs `opbench {command.arguments}`: set {' and '.join(missing)}")
    return {name: os.environ[name] for name in names}


def measure(command: Command, folder: Path, project: Path = ROOT) -> bool:
    """Saves the command's result, and tells whether it is complete. Without one, the old file stays."""
    variables = variables_of(command)
    verb, *rest = (Template(word).substitute(variables) for word in shlex.split(command.arguments))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "result.json")
        subprocess.run([sys.executable, "-m", "opbench", verb, "--json", path, *rest], cwd=project)
        if not path.exists():
            raise UsageError(f"{command.name} gave no result: see the error above")
        plain = json.loads(path.read_bytes())
    aliases = {value: f"${name}" for name, value in variables.items()} | {f"{project}{os.sep}": ""}
    header = {"command": command.arguments, "date": datetime.date.today().isoformat()}
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps(header | without_paths(plain, aliases), indent=1)
    (folder / f"{command.name}.json").write_text(text + "\n")
    return bool(plain["complete"])


def without_paths(value: Any, aliases: dict[str, str]) -> Any:
    """JSON in which known paths have their alias, and all others only their last part."""
    if isinstance(value, dict):
        return {without_paths(key, aliases): without_paths(part, aliases) for key, part in value.items()}
    if isinstance(value, list):
        return [without_paths(part, aliases) for part in value]
    if not isinstance(value, str):
        return value
    for path in sorted(filter(os.path.isabs, aliases), key=len, reverse=True):
        value = value.replace(path, aliases[path])
    return _FOLDERS.sub("…/", value)
