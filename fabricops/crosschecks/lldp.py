"""An Ethernet fabric's cables, from what switches and hosts have heard by LLDP. One end's word is enough."""

from __future__ import annotations

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any

from fabricops.hosts.nics.lldp_reads import LLDPCTL
from fabricops.hosts.nics.locate import INTERFACES, Location
from fabricops.hosts.nics.targets import each_nic
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.hostnames import HostNames
from fabricops.model.sections.cabling import Cable, End
from fabricops.switches.platform import parsing, platform_named
from fabricops.switches.reading import SwitchState, switch_state
from fabricops.switches.state import Link, Neighbour
from fabricops.topology.cabling import Sighting

_MAC = re.compile(r"(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|(?:[0-9a-f]{4}\.){2}[0-9a-f]{4}", re.I)


def parse_lldpctl(text: str) -> dict[str, list[Neighbour]]:
    """The neighbours of each interface in `lldpctl -f json`, which gives an object for one and a list for several."""
    found = defaultdict(list)
    with parsing("the output of lldpctl"):
        interfaces: Any = json.loads(text)["lldp"].get("interface", [])
        for entry in interfaces if isinstance(interfaces, list) else [interfaces]:
            for name, heard in entry.items():
                system = "" if "id" in heard["chassis"] else str(next(iter(heard["chassis"]), ""))
                port = heard["port"]
                found[name].append(Neighbour(system, str(port["id"]["value"]), str(port.get("descr", ""))))
    return dict(found)


@lru_cache(maxsize=4096)
def _port_key(name: str) -> str:
    """Eth1/1 and Et1/1 are Ethernet1/1."""
    return re.sub(r"^(?:ethernet|eth|et) ?(?=\d)", "e", name.strip('" ').lower())


def _mac(text: str) -> str | None:
    return re.sub(r"[:.-]", "", text.lower()) if _MAC.fullmatch(text.strip()) else None


class Neighbourhood:
    """`ports` has the port names of every switch, `states` the switches that answered, and `nics` the NICs found.

    `hosts` are all the nodes' names. `links` has the state of each port that was read, and `unread` the switches whose
    tables could not be. `vague` ends were heard of in words that fit no port here. The switches in `aliased`
    send an alias for each port, which only their own list of ports explains: it may even be another port's name.
    """

    def __init__(
        self,
        ports: Mapping[str, Collection[str]],
        states: Mapping[str, SwitchState],
        nics: Mapping[End, Location],
        hosts: Collection[str],
        aliased: Collection[str] = (),
    ) -> None:
        self._aliases: dict[str, dict[str, str] | None] = dict.fromkeys(aliased)
        self._ports = ports
        self._keys: dict[str, dict[str, str]] = {}
        self._devices = HostNames([*hosts, *ports])
        self._interfaces: dict[tuple[str, str], End] = {}
        self._owners: dict[str, list[End]] = defaultdict(list)
        self.links: dict[End, Link] = {}
        self.unread: dict[str, str] = {}
        self.vague: set[End] = set()
        for end, at in nics.items():
            with contextlib.suppress(Unreadable, Inapplicable):
                self._interfaces[end.device, at.netdev or end.port] = end
                self._owners[_mac(at.evidence.text(f"{INTERFACES}/{at.netdev}/address")) or "-"].append(end)
        self._addressed = {ends[0] for ends in self._owners.values() if len(ends) == 1}
        heard = [(near, self._end(far), far) for near, far in (*self._from_switches(states), *self._from_hosts(nics))]
        self._by_address = {end for _, end, far in heard if _mac(far.port)}
        self.cables = list(self._joined([(near, end) for near, end, _ in heard]))
        self._named = {end.device for _, end, _ in heard}

    def _from_switches(self, states: Mapping[str, SwitchState]) -> Iterator[tuple[End, Neighbour]]:
        for name, state in states.items():
            try:
                links = state.links
                self._aliases[name] = {link.alias: port for port, link in links.items() if link.alias}
                table = state.neighbours
            except (Unreadable, Inapplicable) as error:
                self.unread[name] = str(error)
                continue
            own = set(self._ports[name])
            self.links |= {End(name, port): link for port, link in links.items() if port in own}
            # An entry outlives its link by minutes.
            live = [port for port in table if port in own and (port not in links or links[port].up)]
            yield from ((End(name, port), neighbour) for port in live for neighbour in table[port])

    def _from_hosts(self, nics: Mapping[End, Location]) -> Iterator[tuple[End, Neighbour]]:
        for host, evidence in {end.device: at.evidence for end, at in nics.items()}.items():
            with contextlib.suppress(Unreadable, Inapplicable):
                for name, neighbours in parse_lldpctl(evidence.stdout(LLDPCTL)).items():
                    if end := self._interfaces.get((host, name)):
                        yield from ((end, neighbour) for neighbour in neighbours if neighbour.system)

    def _end(self, far: Neighbour) -> End:
        system = far.system.lower().partition("(")[0]  # NX-OS may add its serial number
        device = self._devices.find(system) or ""
        words = (far.port, far.description)
        aliases = self._aliases.get(device, {})
        if aliases is None:
            found = []
        elif far.port in aliases:
            found = [End(device, aliases[far.port])]
        elif device in self._ports:
            if device not in self._keys:
                self._keys[device] = {_port_key(name): name for name in self._ports[device]}
            found = [End(device, port) for word in words if (port := self._keys[device].get(_port_key(word)))]
        else:
            owners = self._owners.get(_mac(far.port) or "", [])
            found = [end for word in words if (end := self._interfaces.get((device, word)))]
            found = owners if len(owners) == 1 else found
        if found:
            return found[0]
        end = End(device or far.system or far.port, far.port if aliases is not None else f"alias {far.port}")
        self.vague.add(end)
        return end

    def _joined(self, heard: list[tuple[End, End]]) -> Iterator[Cable]:
        """Each port once, with the ends that could be named first. A host's end is `a`."""
        used: set[End] = set()
        for near, far in sorted(heard, key=lambda pair: pair[1] in self.vague):
            if near not in used and far not in used and near != far:
                used |= {near, far}
                rates = [link.rate_gbps for end in (near, far) if (link := self.links.get(end)) and link.rate_gbps]
                a, b = (far, near) if near.device in self._ports and far.device not in self._ports else (near, far)
                yield Cable(a, b, min(rates, default=None))

    def could_be(self, seen: End, planned: End) -> bool:
        if seen not in self.vague or (planned in self._addressed and seen in self._by_address):
            return False
        if seen.device in self._ports or self._devices.find(seen.device):
            return seen.device == planned.device
        # A device may call itself by another name than the inventory's.
        alike = planned.device not in self._ports or _port_key(seen.port) == _port_key(planned.port)
        return planned.device not in self._named and alike

    def unobservable(self, cable: Cable) -> str | None:
        links = {end: self.links[end] for end in (cable.a, cable.b) if end in self.links}
        if links and all(link.up for link in links.values()):
            return f"{next(iter(links))} has a link, but hears no LLDP from its peer"
        if not links and self.unread.keys().isdisjoint((cable.a.device, cable.b.device)):
            return f"{cable.b.device} is not read, and {cable.a} has heard no LLDP from it"
        return None

    @property
    def sighting(self) -> Sighting:
        naming = "have the device send its name in intent, and its port's name or MAC address, by LLDP"
        return Sighting(self.cables, self.links.__contains__, self.could_be, self.unobservable, naming)


def neighbourhood(facts: Facts, fabric: str) -> Neighbourhood:
    """Call this through `facts.memo`."""
    switches = facts.site.fabrics[fabric].switches
    states, nics, unread = {}, {}, {}
    for name in switches.keys() & set(facts.scope.switches):
        try:
            states[name] = switch_state(facts, name)
        except Unreadable as error:
            unread[name] = str(error)
        except Inapplicable:
            continue
    for target in facts.memo(each_nic):
        with contextlib.suppress(Unreadable, Inapplicable):
            if target.nic.fabric == fabric:
                nics[target.end] = target.at
    ports = {name: switch.port_names for name, switch in switches.items()}
    platforms = {name: platform_named(switch.platform) for name, switch in switches.items() if switch.platform}
    aliased = [name for name, platform in platforms.items() if platform.lldp_sends_aliases]
    found = Neighbourhood(ports, dict(sorted(states.items())), nics, facts.site.nodes, aliased)
    found.unread |= unread
    return found
