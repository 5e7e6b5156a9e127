"""What the traffic tests saw: plain values, which the checks then judge."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Status, Subject
from fabricops.model.scope import Scope
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot

BENCH = "bench"
T = TypeVar("T")


class Seen(Target, Generic[T]):
    """One observation, as a check's target."""

    def __init__(self, facts: Facts, subject: Subject, affects: Collection[str], value: T) -> None:
        super().__init__(facts, subject, affects)
        self.value = value


class Traffic(Facts):
    """The observations of one run."""

    def __init__(self, site: Site, scope: Scope, time: float) -> None:
        super().__init__(site, scope._replace(purpose=BENCH), Snapshot(time, {}))
        self.seen: list[Seen[Any]] = []

    def add(self, subject: Subject, affects: Collection[str], value: object) -> None:
        self.seen.append(Seen(self, subject, affects, value))

    def add_for_nic(self, fabric: str, end: End, value: object) -> None:
        self.add(Subject(fabric, *end), (end.device,), value)


def each(kind: type[T]) -> Callable[[Facts], Iterator[Seen[T]]]:
    return lambda facts: (seen for seen in getattr(facts, "seen", ()) if isinstance(seen.value, kind))


def gbps(value: float) -> str:
    return f"{value:.4g} Gb/s" if value >= 1 or not value else f"{value * 1000:.3g} Mb/s"


class Busy(NamedTuple):
    why: str
    status: Status


class Unusable(NamedTuple):
    """A node or a NIC that took no part."""

    why: str
    status: Status = Status.UNKNOWN


class Cleared(NamedTuple):
    """A part that carried what its peers do."""

    gbps: float


class Untested(NamedTuple):
    why: str
    status: Status = Status.UNKNOWN
    item: str | None = None


class Culprit(NamedTuple):
    """`kind` is nic, cable, uplinks, leaf, fabric, pair, or set: at least one of `parts`.

    Where nothing was carried, `largest_mtu` is the largest below `mtu` with which something is.
    """

    kind: str
    parts: Sequence[str]
    gbps: float
    expected_gbps: float
    flows: Sequence[str]
    confirmed: bool = True
    mtu: int | None = None
    largest_mtu: int | None = None

    @property
    def item(self) -> str | None:
        """What keeps two findings on one subject apart."""
        several = self.kind in ("set", "pair")
        return ",".join(self.parts[1:4]) if several else "uplinks" if self.kind == "uplinks" else None


class LineRate(NamedTuple):
    """What the sound NICs reach, as a share of their rated speed."""

    share: float
    rate_gbps: float


class Mtu(NamedTuple):
    """The largest MTU that a NIC used with any partner, and the port's own where the host tells it."""

    used: int
    own: int | None
    expected: int


class Latency(NamedTuple):
    """A NIC's best time, and the partner of each of its tests. Without any, `error` says why."""

    microseconds: float
    usual_us: float
    partners: Sequence[str]
    error: str = ""


class Counted(NamedTuple):
    """What grew during a load at each port that was read, and why each other device was not. `names` were read."""

    grown: Mapping[End, Mapping[str, int]]
    unread: Mapping[str, str]
    names: Collection[str]
    carried: bool


class Soak(NamedTuple):
    """`broken` counts the rounds in which a flow carried nothing; `errors` says why a NIC missed one."""

    seconds: float
    counted: Counted
    loaded: Collection[End]
    broken: Mapping[tuple[End, End], int]
    errors: Mapping[End, str]


class Incast(NamedTuple):
    """One receiver, and the rate of each sender that was measured. `rate_gbps` is what they could reach together."""

    receiver: End
    rates: Mapping[End, float]
    rate_gbps: float
    counted: Counted
    errors: Sequence[str]


class Contact(NamedTuple):
    """One attempt to reach `peer` in a partition. `reached` is None if it could not be made, with `why`."""

    partition: str
    peer: End | None
    allowed: bool
    reached: bool | None
    why: str = ""


class Launch(NamedTuple):
    """The runs of a program on some nodes. `error` ended them; unless they `ran`, it says nothing of the fabric."""

    nodes: int
    values: Sequence[float]
    unit: str
    what: str
    error: str | None = None
    ran: bool = True


class Carried(NamedTuple):
    """The bytes that each NIC of some nodes moved by RDMA during a job, or None without such a counter."""

    moved: Mapping[str, Mapping[str, int | None]]
    least_bytes: int
    every_rail: bool


class Scaling(NamedTuple):
    nodes: int
    base_nodes: int
    percent: float
