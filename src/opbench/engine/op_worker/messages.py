"""What the controller and a worker of ops say to each other, as JSON."""

from msgspec import Struct, json


class Selection(Struct, frozen=True, kw_only=True):
    """What the user asked for. An empty filter lets everything through."""

    ops: tuple[str, ...] = ()
    frameworks: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()
    threads: int = 1
    with_stages: bool = False


class Key(Struct, frozen=True, array_like=True):
    """Names a case across processes."""

    op: str | None
    """None is the empty call."""
    framework: str
    device: str
    mode: str
    variant: str
    size: int | str
    stage: str | None = None

    @classmethod
    def of(cls, benchmark: str) -> "Key":
        return json.decode(benchmark, type=cls)

    @property
    def benchmark(self) -> str:
        return json.encode(self).decode()

    @property
    def floor(self) -> "Key":
        return Key(None, self.framework, self.device, self.mode, "plain", 1)


class Lineup(Struct, kw_only=True):
    races: list[list[Key]]
    """The cases of each op and size, which are interleaved."""
    skipped: dict[str, int]
    """How many cases cannot run here, by reason."""
    notes: list[str]
    complete: bool
    """False when ops that were asked for may be in a file that failed to import."""


class OpSummary(Struct, kw_only=True):
    name: str
    variants: dict[str, list[str]]
    """The frameworks that implement each."""
    sizes: list[int | str]
    full_sizes: list[int | str]
    needs: list[str]
    """Why some of its cases cannot run here, beyond a missing framework or device."""


class Support(Struct, frozen=True):
    framework: str
    device: str
    version: str | None
    obstacle: str | None


class Listing(Struct, kw_only=True):
    source: str
    ops: list[OpSummary]
    support: list[Support]
    notes: list[str]
