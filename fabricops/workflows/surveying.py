"""Reading a cluster that no intent describes yet. Each round of readings tells what the next must ask."""

from __future__ import annotations

import socket
import time
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from fabricops.adopt.host_ports import HostPort, host_ports, known
from fabricops.adopt.snapshots import managed_site, subnets_in, survey_snapshot
from fabricops.adopt.survey import Survey, bare_site
from fabricops.collect.hosts import Readings, probe_hosts
from fabricops.hosts.ip import reads as addresses
from fabricops.hosts.nics import survey as host_survey
from fabricops.hosts.nics.locate import selector
from fabricops.hosts.pcie import reads as pcie_reads
from fabricops.hosts.roce import reads as roce
from fabricops.infiniband.opensm import reads as managers
from fabricops.infiniband.subnet import reads as subnet
from fabricops.model import hostlist
from fabricops.model.errors import InputError
from fabricops.model.hostnames import short_name
from fabricops.model.inventory import Inventory
from fabricops.model.sections.cabling import End
from fabricops.model.snapshot import Snapshot
from fabricops.switches.platform import platform_for
from fabricops.workflows.workspace import Workspace

_MOST_DISCOVERIES = 12


def survey_cluster(workspace: Workspace, names: Collection[str] | None) -> Survey:
    """`names` are those in the inventory."""
    if workspace.snapshot:
        return survey_snapshot(workspace.saved_snapshot(workspace.snapshot), names or (), workspace.fabric)
    if names is None and not workspace.local:
        raise InputError(
            f"{workspace.folder} has no inventory: add hosts.yml or hosts.ini, give -i, or import files with --from"
        )
    reader = _Reader(workspace, _this_host(workspace) if workspace.local else workspace.read_inventory())
    reader.read_devices()
    ethernet = reader.read_subnets()
    reader.read_settings(survey_snapshot(reader.snapshot, names or (), ethernet))
    return survey_snapshot(reader.snapshot, names or (), ethernet)


def _this_host(workspace: Workspace) -> Inventory:
    if workspace.root and not workspace.nodes:
        raise InputError("with --root, say what the host is called with --nodes")
    return workspace.local_inventory(workspace.nodes or short_name(socket.gethostname()))


class _Reader:
    def __init__(self, workspace: Workspace, inventory: Inventory) -> None:
        self._workspace = workspace
        self._inventory = inventory
        self._records: dict[str, dict[str, Any]] = {}
        self.snapshot = Snapshot(time.time(), self._records)

    def _probe(self, readings: Mapping[str, Readings]) -> None:
        timeout_s, progress = self._workspace.timeout_s, self._workspace.progress
        for host, record in probe_hosts(bare_site({}, {}), self._inventory, readings, timeout_s, progress).items():
            held = self._records.setdefault(host, record)
            held |= {key: held.get(key, {}) | part for key, part in record.items() if isinstance(part, dict)}

    def _chosen(self, names: Collection[str], wanted: str | None, kind: str) -> list[str]:
        chosen = list(names) if wanted is None else hostlist.expand(wanted)
        if unknown := set(chosen) - set(names):
            hint = "; a switch is told by its `ansible_network_os`"
            raise InputError(f"the inventory has no {kind} {hostlist.compress(unknown)}{hint}")
        return chosen

    def read_devices(self) -> None:
        workspace, connections = self._workspace, self._inventory.connections
        platforms = {name: platform_for(each.network_os) for name, each in connections.items() if each.network_os}
        supported = {name: platform for name, platform in platforms.items() if platform}
        hosts = self._chosen([name for name in connections if name not in platforms], workspace.nodes, "host")
        switches = {name: supported[name] for name in self._chosen(supported, workspace.switches, "switch")}
        gpus_alone = (pcie_reads.__name__, {"nics": [], "vm": True})
        self._probe({host: [(host_survey.__name__, {}), gpus_alone] for host in hosts})
        if switches:
            from fabricops.collect.switches import read_switches

            self._records |= read_switches(self._inventory, switches, workspace.timeout_s, workspace.progress)

    def read_subnets(self) -> str:
        """Discover from one port after another, until each is in a subnet. Returns the name left for Ethernet."""
        ports = host_ports(self.snapshot)
        left = {end: port for end, port in ports.items() if port.rate_gbps and not port.ethernet}
        hosts = Counter(end.device for end in left)
        sizes: dict[str, float] = {"": sum(port.rate_gbps or 0 for port in ports.values() if port.ethernet)}
        evidence = map(self.snapshot.evidence, hosts)
        equipped = {each.name for each in evidence if known(partial(each.maybe_run, host_survey.HAS_DIAGNOSTICS))}
        failed: set[str] = set()
        for number in range(0 if self._workspace.local else _MOST_DISCOVERIES):
            if len(failed) >= subnet.READERS or not (untried := [end for end in left if end.device not in failed]):
                break
            # A host with few NICs is likely a service node, which runs no jobs.
            start = min(untried, key=lambda end: (end.device not in equipped, hosts[end.device]))
            members = self._discover(f"#{number}", start, left)
            if not members:
                failed.add(start.device)
            elif len(hosts) > 1 == len({end.device for end in members}) and self._is_private(f"#{number}", members):
                slots = {left[end].slot for end in members}
                members = {end for end, port in left.items() if port.slot in slots}
            else:
                sizes[f"#{number}"] = sum(left[end].rate_gbps or 0 for end in members)
            left = {end: port for end, port in left.items() if end not in members}
        return self._name_fabrics(sizes)

    def _discover(self, name: str, start: End, ports: Mapping[End, HostPort]) -> set[End]:
        wanted = {"fabric": name, "nic": selector(ports[start].nic(start.port, name))}
        self._probe({start.device: [(subnet.__name__, [wanted])]})
        found = subnets_in(Snapshot(0, {start.device: self._records[start.device]})).get(name)
        return {start, *(end for end, port in ports.items() if port.guid in found.endports)} if found else set()

    def _is_private(self, name: str, members: Collection[End]) -> bool:
        """Whether a subnet is inside one host, as NVSwitch's is."""
        return len(subnets_in(self.snapshot)[name].hca_ports) <= len(members)

    def _name_fabrics(self, sizes: Mapping[str, float]) -> str:
        """The fabric with most bandwidth is `compute`, or what --fabric says. The notes of its readings follow."""
        ranked = sorted(sizes, key=lambda key: -sizes[key])
        others = [key for key in ranked[1:] if key]
        names = {"": "roce"} | {key: f"infiniband{at if at > 1 else ''}" for at, key in enumerate(others, 1)}
        names[ranked[0]] = self._workspace.fabric or "compute"
        for record in self._records.values():
            for key in [key for key in record.get("notes", ()) if " #" in key]:
                kind, _, fabric = key.rpartition(" ")
                note = record["notes"].pop(key)
                record["notes"] |= {f"{kind} {names[fabric]}": note} if fabric in names else {}
        return names[""]

    def read_settings(self, survey: Survey) -> None:
        """The files of the managers that answered, and the QoS and addresses of RoCE ports."""
        read = {end: nic for end, nic in survey.nics.items() if nic.pci or nic.device}
        kinds = {fabric.name: fabric.kind for fabric in survey.fabrics}
        facts, _ = managed_site(self.snapshot, bare_site(read, kinds, survey.identities))
        readings: dict[str, Readings] = {}
        for host, wanted in managers.requests(facts.site, facts.scope).items():
            readings[host] = [(managers.__name__, wanted)]
        for host, wanted in roce.requests(facts.site, facts.scope).items():
            nics = [nic | {"qos": True} for nic in wanted["nics"]]
            readings.setdefault(host, []).append((roce.__name__, wanted | {"nics": nics}))
        for host, nics in addresses.requests(facts.site, facts.scope).items():
            readings.setdefault(host, []).append((addresses.__name__, nics))
        self._probe(readings)
