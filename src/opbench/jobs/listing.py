"""The ops and the working frameworks, as a document."""

from opbench.engine.op_worker.messages import Listing, OpSummary, Selection, Support
from opbench.engine.replicate import fresh_replicates
from opbench.engine.scratch import scratch_folder
from opbench.frameworks import MODES, supports
from opbench.jobs.rank import SIDE, ask_about_ops, op_launcher
from opbench.reports.model import Cell, Column, Document, Line, Section, Table


def list_ops() -> Document:
    with scratch_folder() as scratch, fresh_replicates([op_launcher(Selection(), scratch)], 1) as [replicate]:
        listing = ask_about_ops(replicate[SIDE], "listing", Listing)
    ops = Table(
        "Ops: variants, frameworks, and sizes (+ those that `--size all` adds)",
        [Column("Op"), Column("Variant"), Column("Frameworks"), Column("Sizes")],
        [line for op in listing.ops for line in _op_lines(op)],
    )
    support = Table(
        "Frameworks and devices on this machine",
        [Column(title) for title in ["Framework", "Version", "Device", "Status", "Modes"]],
        [_support_line(each) for each in listing.support],
    )
    count = len(listing.ops)
    headline = f"{count} op{'s' * (count != 1)} from {listing.source}."
    return Document(headline, [Section(None, [ops, support])], ops, listing.notes)


def _op_lines(op: OpSummary) -> list[Line]:
    sweep = f"(+ {' '.join(map(str, op.full_sizes))})" if op.full_sizes else ""
    sizes = " ".join([*map(str, op.sizes), sweep]).strip()
    variants = list(op.variants.items()) or [("none", [])]
    return [
        Line(
            [Cell("" if row else op.name), Cell(variant), Cell(" ".join(names)), Cell("" if row else sizes)],
            op.needs if row == len(variants) - 1 else [],
        )
        for row, (variant, names) in enumerate(variants)
    ]


def _support_line(support: Support) -> Line:
    modes = [mode for mode in MODES[support.framework] if supports(support.framework, support.device, mode)]
    works = Cell("unavailable", tone="doubtful") if support.obstacle else Cell("works", tone="good")
    cells = [Cell(support.framework), Cell(support.version or "-"), Cell(support.device), works]
    return Line([*cells, Cell(" ".join(modes))], [support.obstacle] if support.obstacle else [])
