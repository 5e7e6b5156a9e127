"""An area: one kind of change, and how it reaches devices.

The rollout owns order, drains, locks, the journal and reboots. For each batch it calls `apply`, reboots the hosts
that asked for it, and calls `read_back` and `confirm`. A step fails by raising a FabricopsError, best a
`DevicesFailed`; what is `Undoable` is then undone, and the run stops. A killed run starts again at the step it was in,
so every step must be safe to repeat: `Batch.note` records what must not happen twice.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

from fabricops.model.change import Change, Plan
from fabricops.model.facts import Facts
from fabricops.model.failures import DevicesFailed
from fabricops.model.finding import Finding
from fabricops.model.inventory import Inventory
from fabricops.model.site import Site
from fabricops.system.discovery import modules_in

__all__ = ["Area", "Batch", "DevicesFailed", "Readback", "Undoable", "Wave", "all_areas"]

ChangeKey = tuple[str, str, str]


def key_of(change: Change) -> ChangeKey:
    """What a change is about, whatever its values."""
    return change.area, str(change.subject), change.setting


def device_of(change: Change) -> str:
    """The device that a change is about; for a change of a whole fabric, the fabric."""
    return change.subject.device or str(change.subject)


class Wave(NamedTuple):
    """Devices that change together. Once they have, these changes must read back as made."""

    devices: tuple[str, ...]
    changes: tuple[Change, ...]


class Readback(NamedTuple):
    """Some devices, freshly collected, and how they still differ from intent in the areas that were asked for."""

    facts: Facts
    plan: Plan


class Notes(Protocol):
    def note(self, area: str, key: str, value: Any) -> None: ...

    def recall(self, area: str, key: str, ever: bool = False) -> Any: ...


@dataclass
class Batch:
    """What one area is to do now.

    `facts` were collected just before the step `apply`, or, in a resumed run, on resuming.
    `confirmed` is true only when `apply --rollback` undoes a batch that had succeeded. `say` prints progress.
    """

    area: str
    site: Site
    inventory: Inventory
    devices: tuple[str, ...]
    changes: tuple[Change, ...]
    facts: Facts
    read_again: Callable[[], Readback]
    notes: Notes
    run_id: str = ""
    prune: bool = False
    confirmed: bool = False
    say: Callable[[str], None] = lambda text: None
    on_reboot: Callable[[Collection[str]], None] = lambda hosts: None
    ansible_lock: Path | None = None
    _by_device: dict[str, list[Change]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for change in self.changes:
            self._by_device.setdefault(device_of(change), []).append(change)

    def changes_of(self, device: str) -> Sequence[Change]:
        return self._by_device.get(device, ())

    def note(self, key: str, value: Any = True) -> None:
        """Write a JSON value to the journal, now. It must hold no secret. Threads may call this."""
        self.notes.note(self.area, key, value)

    def recall(self, key: str, *, ever: bool = False) -> Any:
        """This run's note, or None; with `ever`, the latest of any run. A rollback sees the undone run's notes."""
        return self.notes.recall(self.area, key, ever)

    def reboot(self, hosts: Collection[str]) -> None:
        """Ask that these hosts reboot after every area's `apply`. It is refused unless their changes are disruptive."""
        self.on_reboot(hosts)

    def run_role(
        self,
        role: str,
        variables: Mapping[str, Mapping[str, Any]],
        *,
        tasks_from: str = "main",
        timeout_s: float = 1800,
    ) -> dict[str, dict[str, Any]]:
        """Run a role on the hosts that `variables` names; see `fabricops.deploy.ansible.run_role`."""
        from fabricops.deploy.ansible import run_role

        return run_role(
            self.inventory, role, variables, tasks_from=tasks_from, timeout_s=timeout_s, lock=self.ansible_lock
        )


class Area(ABC):
    """Subclass this in a module of `deploy.areas`. `name` is the `area` of its comparisons, and of `--only`.

    Areas that are `per_node` share their batches, in which they run by `order`, so that a node is drained and
    rebooted once. The others come after them, by `order`, each in its own `waves`.
    """

    name: ClassVar[str]
    order: ClassVar[int] = 50
    per_node: ClassVar[bool] = True
    settle_s: ClassVar[float] = 10
    """For how long `read_back` is tried again before its failure counts."""

    may_reboot: ClassVar[bool] = False
    """Whether a disruptive change of it can take a reboot, which also ends work that does not use the fabric."""

    reads_alone: ClassVar[bool] = True
    """Whether its changes of a device can be planned from that device's evidence alone."""

    def unit(self, change: Change) -> Hashable:
        """Changes of one unit are made together or not at all: when one is beyond `--allow`, all are withheld."""
        return device_of(change)

    def waves(self, everything: Batch) -> Iterable[Wave]:
        """The order of an area that is not `per_node`. By default, one device at a time."""
        return [Wave((device,), tuple(everything.changes_of(device))) for device in everything.devices]

    def precheck(self, everything: Batch) -> None:  # noqa: B027 - optional
        """Raise if the run must not start. It is called once, with all of the area's changes, and changes nothing."""

    @abstractmethod
    def apply(self, batch: Batch) -> None:
        """Make the batch's changes."""

    def read_back(self, batch: Batch) -> None:
        """Raise unless the devices show every change as made."""
        expect_made(batch.changes, batch.read_again().plan)

    def confirm(self, batch: Batch) -> None:  # noqa: B027 - optional
        """Make the batch final, once every area has read it back: save a configuration, stop a rollback timer."""

    def strands(self, change: Change, site: Site | None = None) -> bool:
        """Whether the nodes that were drained for a change stay so afterwards; with `site`, whether they still do."""
        return False

    def reverse(self, change: Change) -> Change:
        """What `apply --rollback` does about a change that was made, with an impact of its own."""
        return change._replace(before=change.after, after=change.before, detail=None)


@runtime_checkable
class Undoable(Protocol):
    """An area whose changes can be taken back, after a failure or by `apply --rollback`."""

    @abstractmethod
    def undo(self, batch: Batch) -> None:
        """Put back what `apply` replaced, however far it got, and raise unless that worked."""


def unread(changes: Iterable[Change], plan: Plan) -> dict[Change, Finding]:
    """The changes about which a plan says nothing because something could not be read, each with the reason."""
    unknown = {(str(finding.subject), finding.item): finding for finding in plan.unknown}
    found = {}
    for change in changes if unknown else ():
        subject = str(change.subject)
        places = [(subject, change.setting), (subject, None), (device_of(change), None)]
        reasons = [unknown[place] for place in places if place in unknown]
        if reasons:
            found[change] = reasons[0]
    return found


def expect_made(changes: Collection[Change], plan: Plan) -> None:
    """Raise unless a fresh plan has none of these changes left, and could read all of them."""
    left = {key_of(change): change for change in (*plan.changes, *(held.change for held in plan.withheld))}
    faults: dict[str, str] = {}
    for change in changes:
        if still := left.get(key_of(change)):
            when = " after a reboot" if still.persist_only else ""
            problem = f"{still.setting} reads {still.before or 'nothing'}{when}, not {still.after or 'nothing'}"
            faults.setdefault(device_of(change), f"{still.subject.port}: {problem}" if still.subject.port else problem)
    for change, finding in unread(changes, plan).items():
        faults.setdefault(device_of(change), f"{change.setting} could not be read back: {finding.evidence}")
    if faults:
        raise DevicesFailed(faults)


@cache
def all_areas() -> dict[str, Area]:
    """Every area by name, in the order in which they run."""
    kinds = {
        kind
        for module in modules_in("fabricops.deploy.areas")
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Area) and "name" in vars(kind)
    }
    return {kind.name: kind() for kind in sorted(kinds, key=lambda kind: (not kind.per_node, kind.order, kind.name))}
