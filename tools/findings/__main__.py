"""python -m tools.findings"""

import click

from opbench.errors import UsageError
from tools.findings import page, store
from tools.findings.sections import all_sections, commands_of


@click.group()
def main() -> None:
    """Answer published claims with today's measurements."""


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
def measure(names: tuple[str, ...]) -> None:
    """Run the named commands, or all, and save tools/findings/results/NAME.json."""
    commands = commands_of(all_sections())
    if unknown := [name for name in names if name not in commands]:
        raise click.UsageError(f"there is no run {unknown[0]!r}. Use {', '.join(commands)}.")
    problems = []
    for name in dict.fromkeys(names) or commands:
        click.echo(f"{name}: opbench {commands[name].arguments}", err=True)
        try:
            if not store.measure(commands[name], store.RESULTS):
                problems.append(f"{name} was saved, but is incomplete")
        except UsageError as error:  # One that cannot run does not cost the others their turn.
            problems.append(str(error))
    if problems:
        raise click.ClickException("\n".join(problems))


@main.command()
def write() -> None:
    """Generate docs/findings.md from the result files."""
    try:
        text = page.render(all_sections(), store.RESULTS)
    except UsageError as error:
        raise click.ClickException(str(error)) from error
    page.PAGE.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
