"""What every emulated switch has: state that outlasts a login, its commands, and ports that follow the cables."""

from __future__ import annotations

import copy
import importlib
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

State = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])
# Every factory configuration holds this where a real one holds hashes and keys.
SECRET = "Zq7labSecret9x"


class Refused(Exception):
    """The switch's error reply."""


class Port(NamedTuple):
    """One port as it is now. A host's `peer_port` is a MAC address, as lldpd sends it.

    `counters` belong to the job's class. Their names are `pause_received`, `pause_sent`, `ecn_marked`, `discards`,
    `packets_sent`, `watchdog_storms`, `stormed`, `receive_errors` and `link_downs`.
    """

    up: bool = False
    enabled: bool = True
    rate_gbps: float = 400
    fec: str = "rs"
    peer: str | None = None
    peer_port: str = ""
    peer_description: str = ""
    counters: Mapping[str, int] = {}

    def count(self, name: str) -> int:
        return self.counters.get(name, 0)

    @property
    def peer_is_mac(self) -> bool:
        return self.peer_port.count(":") == 5

    @property
    def dotted_peer_port(self) -> str:
        """With a MAC address as Cisco and Arista write it."""
        digits = self.peer_port.replace(":", "")
        return f"{digits[:4]}.{digits[4:8]}.{digits[8:]}" if self.peer_is_mac else self.peer_port


class JobClass(NamedTuple):
    dscp: int = 26
    priority: int = 3
    cnp_dscp: int = 48
    cnp_priority: int = 6

    @property
    def other_priority(self) -> int:
        """One that neither the job nor its notifications use."""
        return next(each for each in (2, 1, 5) if each not in (self.priority, self.cnp_priority))


def command(pattern: str) -> Callable[[F], F]:
    """Marks the method that answers the lines which match the whole pattern. It gets the pattern's groups."""

    def mark(method: F) -> F:
        vars(method)["pattern"] = re.compile(pattern)
        return method

    return mark


class Emulator(ABC):
    """One login. Its mode lives in the instance; all else in `state`, which is JSON and is replaced between lines.

    `state` has `running` and `startup`, what `factory` adds, and `name`, `ports`, `job` and `trouble`.
    """

    user: ClassVar[str] = "admin"
    unknown: ClassVar[str]
    """The reply to a line that it does not know."""
    hand_changes: ClassVar[tuple[str, ...]]
    """What `by_hand` can change, among trust, priority, pfc, ecn, cnp, scheduling, watchdog, mtu and cable-length."""

    def __init__(self, state: State, ports: Callable[[], Mapping[str, Port]]) -> None:
        self.state = state
        self.ports = ports
        self.name: str = state["name"]

    @classmethod
    def new_state(cls, name: str, ports: Sequence[str], job: JobClass, number: int = 0) -> State:
        """`number` counts the lab's switches of this platform, so that they may differ in their release."""
        state: State = {"name": name, "ports": list(ports), "job": list(job), "trouble": {}}
        state |= cls.factory(name, ports, number)
        return state | {"startup": copy.deepcopy(state["running"])}

    @classmethod
    @abstractmethod
    def factory(cls, name: str, ports: Sequence[str], number: int) -> State:
        """At least `running`: ports that are up, no QoS but the vendor's own, and unrelated lines with `SECRET`."""

    @abstractmethod
    def prompt(self) -> str:
        """What it shows when it waits for a line."""

    @abstractmethod
    def text(self) -> str:
        """The whole running configuration, without lines that change by themselves."""

    @abstractmethod
    def by_hand(self, setting: str, port: str) -> list[str]:
        """What an operator would type, from login, to spoil one setting of a port that meets intent."""

    @classmethod
    def lldp_words(cls, ports: Sequence[str], port: str) -> tuple[str, str]:
        """The id and the description by which its neighbours hear of a port."""
        return port, port

    @classmethod
    @abstractmethod
    def is_shut(cls, running: State, port: str) -> bool:
        """Whether the configuration has this port shut down."""

    def pending_by_hand(self) -> list[str]:
        """What an operator would type to leave a change uncommitted; nothing where lines take effect at once."""
        return []

    @abstractmethod
    def save_by_hand(self) -> list[str]:
        """What an operator would type to make the running configuration outlast a reboot."""

    def tick(self) -> None:  # noqa: B027 (optional)
        """Called before each line: let timers run out."""

    def hang_up(self) -> None:  # noqa: B027 (optional)
        """The login has ended."""

    def reboot(self) -> None:
        self.state["running"] = copy.deepcopy(self.state["startup"])

    def execute(self, line: str) -> str:
        self.tick()
        try:
            return self.dispatch(" ".join(line.split())) if line.strip() else ""
        except Refused as refusal:
            return str(refusal)

    def dispatch(self, line: str) -> str:
        for kind in type(self).__mro__:
            for name, method in vars(kind).items():
                if hasattr(method, "pattern") and callable(method) and (found := method.pattern.fullmatch(line)):
                    return getattr(self, name)(*found.groups()) or ""
        return self.otherwise(line)

    def otherwise(self, line: str) -> str:
        """A line that no command matches."""
        raise Refused(self.unknown)

    def vet(self, line: str) -> None:
        """Call this with each line of configuration, just before it is taken: `trouble` may have it rejected."""
        trouble = self.state["trouble"]
        if "reject_after" in trouble:
            trouble["reject_after"] -= 1
            if trouble["reject_after"] < 0:
                del trouble["reject_after"]
                raise Refused(self.unknown)
        if "reject" in trouble and re.search(trouble["reject"], line):
            raise Refused(self.unknown)

    def flap(self, ports: Iterable[str]) -> None:
        """These ports go down and come back. `state["flaps"]` lists each time."""
        self.state.setdefault("flaps", []).extend(sorted(ports))

    def now(self) -> float:
        """The switch's clock, which `trouble` may have put forward."""
        return time.time() + float(self.state["trouble"].get("clock_ahead_s", 0))

    @property
    def job(self) -> JobClass:
        return JobClass(*self.state["job"])


def emulator_of(platform: str) -> type[Emulator]:
    kind: type[Emulator] = importlib.import_module(f"fabricops.lab.switches.platforms.{platform}").EMULATOR
    return kind
