"""A simulated subnet that follows the lab's cables."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from fabricops.lab.handle import Lab
from fabricops.lab.programs import LabError, wait_for
from fabricops.lab.roottree import RootTree
from fabricops.lab.simulator import Simulator
from fabricops.lab.wiring import Link, device_of, links, no_damage

_SETTLE_S = 20
_COUNTERS = {
    "symbol_error": "SymbolErrorCounter",
    "link_error_recovery": "LinkErrorRecoveryCounter",
    "link_downed": "LinkDownedCounter",
    "port_rcv_errors": "PortRcvErrors",
    "port_rcv_remote_physical_errors": "PortRcvRemotePhysicalErrors",
    "port_xmit_discards": "PortXmitDiscards",
    "local_link_integrity_errors": "LocalLinkIntegrityErrors",
    "excessive_buffer_overrun_errors": "ExcessiveBufferOverrunErrors",
    "port_xmit_wait": "PortXmitWait",
}
# ibportstate's words for the speeds up to each lane's rate, and for the widths.
_SPEEDS = {
    100: "espeed 15",
    50: "espeed 7",
    25: "espeed 3",
    14: "espeed 1",
    10: "speed 7",
    5: "speed 3",
    2.5: "speed 1",
}
_WIDTHS = {4: "width 3", 1: "width 1"}


class Subnet:
    def __init__(self, lab: Lab, tree: RootTree, fabric: str) -> None:
        plan = lab.load("subnets")[fabric]
        folder = lab.private / "subnets" / fabric
        self._places: dict[str, tuple[str, int]] = {end: tuple(place) for end, place in plan["places"].items()}
        self._links = {end: link for end, link in links(lab.laid, no_damage()).items() if end in self._places}
        self._training = {end: _training(link) for end, link in self._links.items()}
        self._counters: dict[tuple[str, str], int] = {}
        self._fresh: list[str] = []
        hosts = set(lab.hosts)
        self._nics = [end for end in self._places if device_of(end) in hosts]
        self._guids: dict[str, int] = {}
        self.simulator = Simulator(tree, folder / "topology", folder, fabric)
        if manager := plan["own_manager"]:
            self.simulator.bring_up(manager["node"], manager["options"], folder / "manager")

    def follow(self, wanted: Mapping[str, Link]) -> None:
        """Pull, plug and retrain whatever differs."""
        changed = {end: wanted[end] for end, link in self._links.items() if wanted[end] != link}
        moved = [end for end, link in changed.items() if (link.peer, link.up) != self._links[end][1:3]]
        for end in moved:
            if self._links[end].up and end < self._links[end].peer:
                self.simulator.console(f"Unlink {self._name(end)}")
        for end in moved:
            if changed[end].up and end < changed[end].peer:
                self._plug(end, changed[end].peer)
        for end, link in changed.items():
            if link.up and self._training[end] != _training(link):
                self._train(end, link)
        self._links |= changed

    def disabled_at(self, port: str) -> dict[str, bool]:
        """Whether each cabled switch port of this number says that it is disabled."""
        ends = (end for end in self._links if end not in self._nics and end.endswith(f":{port}"))
        asked = {
            end: self.simulator.run(self._places[end][0], ["smpquery", "-D", "portinfo", "0", port]) for end in ends
        }
        return {end: bool(re.search(r"PhysLinkState:\.+Disabled", answer.stdout)) for end, answer in asked.items()}

    def show_disabled(self, ends: Collection[str]) -> None:
        """The simulator makes a port poll again when its cable is pulled, which is how the lab ends its link."""
        for node, port in (self._places[end] for end in ends if end in self._places):
            self.simulator.run(node, ["ibportstate", "-D", "0", str(port), "disable"])

    def bounce(self, host: str) -> None:
        """Drop a host's links for a moment, as its reboot does."""
        for end in self._nics:
            if device_of(end) == host:
                with self._unplugged(end):
                    pass

    def set_guids(self, guids: Mapping[str, int]) -> None:
        """Follow cards that were swapped. At the first call, the ports have the GUIDs of the topology."""
        for end in self._nics:
            if self._guids.setdefault(end, guids[end]) != guids[end]:
                with self._unplugged(end):
                    self.simulator.console(f'Guid "{self._places[end][0]}" {guids[end] - 1:#x}')
                self._guids[end] = guids[end]

    def set_counters(self, counters: Mapping[str, Mapping[str, int]]) -> None:
        wanted = dict.fromkeys(self._counters, 0)
        for end in counters.keys() & self._places.keys():
            wanted |= {(end, _COUNTERS[name]): value for name, value in counters[end].items() if name in _COUNTERS}
        for (end, name), value in wanted.items() - self._counters.items():
            self.simulator.console(f"PerformanceSet {self._name(end)} PortCounters.{name}={value}")
        self._counters = wanted

    def settle(self) -> None:
        """Give a manager time to bring up the links that were just plugged. Some may be out of its reach."""
        fresh, self._fresh = [self._places[end] for end in self._fresh], []

        def settled() -> bool:
            states = {port["state"] for port in self.simulator.observe(fresh)}
            return not states & {"INIT", "ARMED"} or not self.simulator.has_manager()

        with contextlib.suppress(LabError):
            wait_for("new links", settled, _SETTLE_S)

    def nic_states(self) -> dict[str, dict[str, Any]]:
        return dict(zip(self._nics, self.simulator.observe([self._places[end] for end in self._nics]), strict=True))

    @contextlib.contextmanager
    def _unplugged(self, end: str) -> Iterator[None]:
        link = self._links[end]
        if link.up:
            self.simulator.console(f"Unlink {self._name(end)}")
        yield
        if link.up:
            self._plug(end, link.peer)

    def _plug(self, end: str, peer: str) -> None:
        self.simulator.console(f"Link {self._name(end)} {self._name(peer)}")
        self._fresh += [end, peer]

    def _train(self, end: str, link: Link) -> None:
        node, port = self._places[end]
        output = self.simulator.run(node, ["ibportstate", "-D", "0", str(port), *_training(link).split()])
        if output.status != 0:
            raise LabError(f"the simulator did not retrain {end}: {output.stderr.strip()[-200:]}")
        self._training[end] = _training(link)

    def _name(self, end: str) -> str:
        return '"{}"[{}]'.format(*self._places[end])


def _training(link: Link) -> str:
    lane_gbps = link.rate_gbps / link.width
    speed = next((words for rate, words in _SPEEDS.items() if rate <= lane_gbps), "speed 1")
    return f"{speed} {_WIDTHS[link.width]}"
