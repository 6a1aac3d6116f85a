"""The page, as a function of the sections and the result files alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from opbench.reports.units import ABSENT, format_machine
from opbench.results.rankings import Ranking
from tools.findings.claims import Answer, Claim, Command, NotRun, Report, Section, Verdict, table
from tools.findings.rules import MARGIN, NO_CHANGE_MARGIN, SLACK
from tools.findings.sections import commands_of
from tools.findings.store import ROOT, load

PAGE = ROOT / "docs" / "findings.md"

_INTRODUCTION = """\
# Findings

What makes small networks fast, and published claims about that, measured again. A ratio is one case's time
over another's, with its 95% interval. [Method](#method) defines the verdicts and gives each run's command."""

_METHOD = """\
## Method

The verdicts on this page: {counts}.
The published figures date from 2020–2024, on other hardware and older frameworks.

| Verdict | Rule |
|---|---|
| holds | The whole interval is in the claimed range. |
| borderline | Only part of it is, and it is within ±{margin:.0%}, or ±{tie:.0%} for a claim of no change. |
| does not hold | None of it is. The remark says when the direction holds and only the size is off. |
| cannot tell | Only part of it is, and it is wider than that. |
| not run | Nothing was measured, for the reason given. |

The claimed range is the published ratio, give or take {slack:.0%} of its excess over 1. Bounds and targets
get no such allowance.

Intervals are across fresh processes, and the cases of one op and size are interleaved in each. The machine's
speed drifts, so times from different runs cannot be compared. For a phase, the interval is the whole call's,
scaled by the phase's share: it leaves out the error of that share.

This page is generated from the result files of the runs below. To renew it, on a quiet machine:

```sh
python -m tools.findings measure    # or only the runs you name
python -m tools.findings write
```"""


def render(sections: Sequence[Section], folder: Path) -> str:
    verdicts = Counter(answer(claim, folder).verdict for section in sections for claim in section.claims)
    counts = ", ".join(f"{verdicts[verdict]} “{verdict}”" for verdict in Verdict)
    runs = [_command_row(command, folder) for _, command in sorted(commands_of(sections).items())]
    blocks = [
        _INTRODUCTION,
        *(block for section in sections for block in _section(section, folder) if block),
        _METHOD.format(counts=counts, slack=SLACK, margin=MARGIN, tie=NO_CHANGE_MARGIN),
        table(["Run", "Command", "Hardware", "Software", "Date"], runs),
    ]
    return "\n\n".join(block.strip() for block in blocks) + "\n"


def answer(claim: Claim, folder: Path) -> Answer:
    try:
        return claim.answer(claim.command and load(claim.command, folder).result)
    except NotRun as reason:
        return Answer(Verdict.NOT_RUN, "", str(reason))


def _section(section: Section, folder: Path) -> Iterator[str]:
    yield f"## {section.title}"
    yield section.source and f"The claims come from {section.source}."
    yield section.text
    if section.claims:
        rows = [_claim_row(claim, answer(claim, folder)) for claim in section.claims]
        yield table(["Question", "Published", "Measured", "Verdict", "Run"], rows)
    for report in section.reports:
        yield report.title and f"### {report.title}"
        yield _report(report, folder)


def _claim_row(claim: Claim, found: Answer) -> list[str]:
    verdict = f"**{found.verdict}**" + (found.remark and f": {found.remark}")
    run = claim.command.name if claim.command else ABSENT
    return [claim.question, claim.published, found.measured or ABSENT, verdict, run]


def _report(report: Report, folder: Path) -> str:
    try:
        return report.render(*(load(command, folder).result for command in report.commands))
    except NotRun as reason:
        return f"Not run: {reason}."


def _command_row(command: Command, folder: Path) -> list[str]:
    line = f"`opbench {command.arguments}`"
    try:
        saved = load(command, folder)
    except NotRun:
        return [command.name, line, ABSENT, ABSENT, ABSENT]
    result = saved.result
    if isinstance(result, Ranking):
        software = [f"{name} {version}" for name, version in result.versions.items()]
        software += [f"{result.threads} thread{'s' * (result.threads != 1)}"] if result.threads else []
        software.append(f"{max((len(case.processes) for case in result.cases), default=0)} processes")
    else:
        software = [f"{name} {old} → {new}" for name, (old, new) in result.differences.items() if old and new]
        if unshared := len(result.differences) - len(software):
            software.append(f"{unshared} packages on one side only")
    link = f"[{command.name}](../tools/findings/results/{command.name}.json)" + " (incomplete)" * (
        not result.complete
    )
    hardware = format_machine(result.machine) if result.machine else ABSENT
    return [link, line, hardware, ", ".join(software) or ABSENT, saved.date or ABSENT]
