"""One way to run an op, at one size and dtype."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opbench import frameworks
from opbench.cases.axes import Changes, Size, refuse_oversized
from opbench.frameworks import DEFAULT_DTYPE, Obstacle

if TYPE_CHECKING:
    from opbench.cases.op import Op


@dataclass(frozen=True)
class Implementation:
    factory: Callable[..., Any]
    requires: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    op: "Op"
    framework: str
    device: str
    mode: str
    variant: str
    size: Size
    changes: Changes = ()
    dtype: str = DEFAULT_DTYPE

    @property
    def id(self) -> str:
        return f"{self.framework}-{self.device}-{self.mode}-{self.variant}-{self.workload}"

    @property
    def workload(self) -> str:
        """Other work gets another id, so that no saved run is compared with it."""
        parts = [self.size, *(f"{name}{value}" for name, value in self.changes)]
        return "-".join(map(str, parts if self.dtype == DEFAULT_DTYPE else [*parts, self.dtype]))

    @property
    def dims(self) -> dict[str, int]:
        """The value of each of the op's axes."""
        chosen = dict(self.changes) | self.op.fixed_by(self.size)
        dims = {name: chosen.get(name, values[0]) for name, values in self.op.axes.items()}
        labelled = self.op.labels.get(str(self.size), {})
        return {name: value for name, value in {**dims, **labelled}.items() if value}

    @property
    def output_kinds(self) -> set[Any]:
        """The op's own, in which float32 stands for the case's dtype."""
        return {self.dtype if kind == DEFAULT_DTYPE else kind for kind in self.op.output_kinds}

    @property
    def implementation(self) -> Implementation:
        return self.op.implementations[self.framework, self.device, self.mode, self.variant]

    def refuse_if_oversized(self) -> None:
        """Raises UsageError. What the op itself declares has no limit."""
        is_declared = self.size in (*self.op.sizes, *self.op.full_sizes) and all(
            value in self.op.axes[name] for name, value in self.changes
        )
        if not is_declared:
            refuse_oversized(self.op.name, self.dims)

    def obstacle(self) -> Obstacle | None:
        """Why the case cannot run here, or None. Imports its framework, unless the answer is evident."""
        return self.evident_obstacle() or frameworks.obstacle(
            self.framework, self.device, self.implementation.requires
        )

    def evident_obstacle(self) -> Obstacle | None:
        """The part of `obstacle` that shows without importing anything."""
        found = frameworks.evident_obstacle(self.framework, self.device, self.implementation.requires)
        return found or frameworks.mode_obstacle(self.mode) or self._dtype_obstacle()

    def _dtype_obstacle(self) -> Obstacle | None:
        op = self.op
        if self.dtype not in op.dtypes:
            return Obstacle(f"the op runs only in {', '.join(op.dtypes)}")
        uses_numpy = op.host_inputs or op.host_output or self.framework in frameworks.HOST_ONLY
        return Obstacle("NumPy has no bfloat16") if uses_numpy and self.dtype == "bfloat16" else None
