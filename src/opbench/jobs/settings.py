"""The options that a project keeps under `[tool.opbench]` in its pyproject.toml."""

import difflib
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opbench.errors import UsageError
from opbench.jobs import values
from opbench.results.policy import Rule
from opbench.results.text import clip

_Readers = Mapping[str, Callable[[Any], Any]]


def _rules(value: object) -> tuple[Rule, ...]:
    rules = []
    for number, table in enumerate(value if isinstance(value, list) else [value], start=1):
        try:
            found = _read(table, {"match": values.text, "threshold": values.percent, "gate": values.switch})
            if "match" not in found:
                raise ValueError('it lacks a pattern, such as match = "*test_disk*".')
        except ValueError as error:
            raise ValueError(f"number {number}: {error}") from None
        rules.append(Rule(**found))
    return tuple(rules)


_READERS: _Readers = {
    "pytest-args": values.arguments,
    "head": values.text,
    "base-python": values.text,
    "head-python": values.text,
    "threshold": values.percent,
    "memory-threshold": values.growth,
    "min-judged": values.share,
    "accept": values.patterns,
    "changed": values.switch,
    "all": values.switch,
    "budget": values.seconds,
    "timeout": values.seconds,
    "build": values.text,
    "shard": values.shard,
    "json": values.text,
    "rule": _rules,
}


@dataclass(frozen=True)
class Settings:
    path: Path | None = None
    """The nearest pyproject.toml that has the table."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """By the name of each flag, without its dashes."""


def find_settings(folder: Path) -> Settings:
    for path in candidate_files(folder):
        try:
            content = path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}.") from None
        if (found := parse_settings(content, str(path))) is not None:
            return Settings(path, found)
    return Settings()


def candidate_files(folder: Path) -> list[Path]:
    """Nearest first, up to the root of the repository."""
    paths = []
    for each in (folder, *folder.parents):
        paths.append(each / "pyproject.toml")
        if (each / ".git").exists():
            break
    return [path for path in paths if path.is_file()]


def parse_settings(content: bytes, name: str) -> dict[str, Any] | None:
    """None when the file has no such table."""
    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8, as TOML must be. Save it in that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid TOML: {clip(str(error), 200)}.") from None
    if not isinstance(tools, dict) or "opbench" not in tools:
        return None
    try:
        found = _read(tools["opbench"], _READERS)
        if "all" in found:
            changed = not found.pop("all")
            if found.setdefault("changed", changed) != changed:
                raise ValueError("`all` contradicts `changed`. Keep one of them.")
    except ValueError as error:
        raise UsageError(f"{name}, [tool.opbench]: {clip(str(error), 500)}") from None
    return found


def _read(table: object, readers: _Readers) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{table!r} is not a table of keys and values.")
    found = {}
    for key, value in table.items():
        if key not in readers:
            [nearest] = difflib.get_close_matches(key.lower(), readers, n=1, cutoff=0)
            is_misplaced = key in _READERS and readers is not _READERS
            advice = " Move it above the first rule." if is_misplaced else ""
            raise ValueError(f"unknown key `{key}`; the nearest is `{nearest}`.{advice}")
        try:
            found[key] = readers[key](value)
        except ValueError as error:
            raise ValueError(f"`{key}`: {error}") from None
    return found
