"""What there is to run, and what works on this machine."""

from opbench import frameworks
from opbench.cases import Op
from opbench.cases.axes import defaults
from opbench.engine.op_worker.finding import SHIPPED, Shelf
from opbench.engine.op_worker.messages import Listing, OpSummary, Support


def make_listing(shelf: Shelf) -> Listing:
    """Imports every framework, since only that shows a broken one."""
    support = []
    for name in frameworks.MODES:
        for device in frameworks.DEVICES:
            if frameworks.supports(name, device, "eager"):
                found = frameworks.obstacle(name) or frameworks.obstacle(name, device)
                reason = found.reason if found else None
                support.append(Support(name, device, frameworks.version(name), reason))
    shelves = {
        source: [*map(_summary, ops.values())]
        for source, ops in [(shelf.source, shelf.ops), (SHIPPED, shelf.others)]
        if ops
    }
    return Listing(shelves=shelves, support=support, notes=shelf.problems)


def _summary(op: Op) -> OpSummary:
    variants: dict[str, dict[str, None]] = {}
    needs: dict[str, None] = {}
    for (framework, _, _, variant), implementation in op.implementations.items():
        variants.setdefault(variant, {})[framework] = None
        found = frameworks.evident_obstacle(framework, requires=implementation.requires)
        if found and not frameworks.evident_obstacle(framework):
            needs[found.reason] = None
    return OpSummary(
        name=op.name,
        variants={variant: list(names) for variant, names in variants.items()},
        sizes=list(op.sizes),
        full_sizes=[size for size in op.full_sizes if size not in op.sizes],
        dims=dict(defaults(op.axes)),
        needs=list(needs),
    )
