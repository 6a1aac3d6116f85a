"""Times `pytest benchmarks --benchmark-compare` after a one-line edit to one op, against a plain run."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import click

from tools.accuracy import tools

EDITS = {
    "numpy": ("np.logaddexp(x, 0)", "np.logaddexp(x * 2 / 2, 0) * 2 / 2 * 2 / 2 * 2 / 2"),
    "torch": ("functional.softplus(x)", "functional.softplus(x * 2 / 2)"),
    "tensorflow": ("tf.nn.softplus(x)", "tf.nn.softplus(x * 2 / 2)"),
    "jax": ("jax.nn.softplus(x)", "jax.nn.softplus(x * 2 / 2)"),
}


def timed(project: Path, *arguments: str) -> float:
    started = time.monotonic()
    tools.run(project, "pytest", "benchmarks", *arguments)
    return time.monotonic() - started


@click.command()
@click.argument("frameworks", nargs=-1, type=click.Choice(list(EDITS)))
def main(frameworks: tuple[str, ...]) -> None:
    """Edits softplus in each of FRAMEWORKS in turn. Run `pytest benchmarks` first, to fill the caches."""
    with tempfile.TemporaryDirectory() as folder:
        project, result = Path(folder, "clone"), Path(folder, "result.json")
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[2], project], check=True)
        plain = timed(project)
        file = project / "benchmarks/test_activations.py"
        source = file.read_text()
        for framework in frameworks or EDITS:
            file.write_text(source.replace(*EDITS[framework]))
            seconds = timed(project, "--benchmark-compare", "--opbench-base=HEAD", f"--opbench-json={result}")
            verdicts = [
                row["verdict"] for row in json.loads(result.read_text())["benchmarks"] if row["ratio"]
            ]
            click.echo(
                f"{framework}: {seconds:.0f} s against {plain:.0f} s, {seconds / plain:.2f}×: {verdicts}"
            )


if __name__ == "__main__":
    main()
