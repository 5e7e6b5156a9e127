"""A snapshot of a healthy site of any size.

One lab host and one emulated Ethernet switch are read for real. Every other one is a copy with its own names, GUIDs,
addresses and neighbours. An InfiniBand subnet is read whole, by the real tools, from real OpenSM on ibsim.
"""

from __future__ import annotations

import ipaddress
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measure import FABRICOPS, cost
from benchmarks.sites import write_site
from fabricops.collect.hosts import Records
from fabricops.engine.scope import select
from fabricops.history.snapshot_file import write_snapshot
from fabricops.infiniband.subnet import reads as subnet
from fabricops.infiniband.subnet.discovery import parse_ibnetdiscover
from fabricops.infiniband.subnet.sources.diags import Commands
from fabricops.intent.site import load_site
from fabricops.lab import lifecycle
from fabricops.lab.handle import LIGHT
from fabricops.lab.hardware import Factory
from fabricops.lab.machine.state import State
from fabricops.lab.netlist import netlist
from fabricops.lab.roottree import root_tree
from fabricops.lab.simulator import Simulator
from fabricops.lab.switches.emulator import Port
from fabricops.lab.wiring import lay_cables
from fabricops.model.scope import PREFLIGHT
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.probe.recorder import Recorder
from fabricops.switches.recording import record_switch
from fabricops.workflows.workspace import Workspace
from tests.support.switches import Bench, Direct

_PATIENCE_S = 3600


class _Template:
    def __init__(self, record: dict[str, Any], own: Sequence[str]) -> None:
        self._own = own
        words = "|".join(map(re.escape, sorted(own, key=len, reverse=True)))
        self._parts = re.split(rf"({words})(?![0-9a-f])", json.dumps(record))

    def filled(self, words: Sequence[str]) -> Any:
        other, parts = dict(zip(self._own, words, strict=True)), list(self._parts)
        parts[1::2] = [other[word] for word in parts[1::2]]
        return json.loads("".join(parts))


def _words_of(host: State) -> Iterator[str]:
    """What sets one host's evidence apart from another's."""
    yield host["name"]
    for port in host["ports"].values():
        yield port["mac"]
        for address in (ipaddress.ip_interface(each).ip for each in port["addresses"]):
            mac = bytes.fromhex(port["mac"].replace(":", ""))
            yield from (f"fe{mac[3]:02x}:{mac[4:].hex()}", str(address), f"ffff:{address.packed.hex(':', 2)}")
        yield from (port[key].to_bytes(8, "big").hex(":", 2) for key in ("node_guid", "guid"))


def _host_template(scratch: Path, kind: str) -> _Template:
    lab = lifecycle.up(write_site(scratch / "one", 1, kind, switches=False), LIGHT, scratch / "lab", owned=True)
    try:
        workspace = Workspace(lab.folder, timeout_s=600)
        [(name, record)] = workspace.collect(workspace.scope()).devices.items()
        record["notes"].pop("subnet compute", None)
        return _Template(record, list(_words_of(lab.state(name))))
    finally:
        lifecycle.down(lab.folder)


def _switch_template(site: Site, cabled: tuple[bool, ...]) -> _Template:
    [fabric] = site.fabrics.values()
    bench = Bench("eos", fabric.qos, lengths=[None] * len(cabled))
    bench.apply()
    marks = [[f"{kind}-{index}-" for kind in ("peer", "port", "about")] for index in range(len(cabled))]
    for port, has_cable, (peer, far, about) in zip(bench.ports, cabled, marks, strict=False):
        bench.links[port] = Port(True, peer=peer, peer_port=far, peer_description=about) if has_cable else Port()
    record = record_switch(Direct(bench), bench.platform, bench.ports[:-1])
    return _Template(record, [bench.switch.name, *(mark for each in marks for mark in each)])


def _add_switches(site: Site, hosts: Mapping[str, State], records: Records, scratch: Path) -> None:
    [fabric] = site.fabrics.values()
    templates: dict[tuple[bool, ...], _Template] = {}
    for name, switch in fabric.switches.items():
        cables = [(end, fabric.cable_at.get(end)) for end in (End(name, port) for port in switch.port_names)]
        words = [name]
        for far in (cable.other(end) if cable else End("", "") for end, cable in cables):
            nic = hosts[far.device]["ports"][far.port] if far.device in hosts else None
            words += [far.device, nic["mac"], nic["netdev"]] if nic else [far.device, far.port, far.port]
        cabled = tuple(cable is not None for _, cable in cables)
        if cabled not in templates:
            templates[cabled] = _switch_template(site, cabled)
        records[name] = templates[cabled].filled(words)


class _OnSimulator(Recorder):
    """A host's record, to which the output of tools on the simulator is added."""

    def __init__(self, record: dict[str, Any], simulator: Simulator, node: str) -> None:
        super().__init__("the reader", _PATIENCE_S, str(simulator.folder))
        self.record, self._simulator, self._node = record, simulator, node

    def _execute(self, argv: Sequence[str], timeout_s: float) -> list[Any]:
        return list(self._simulator.run(self._node, [argv[0], *argv[5:]], _PATIENCE_S))  # without -C and -P


def _add_subnet(site: Site, hosts: Mapping[str, State], records: Records, scratch: Path) -> None:
    [(reader, wanted)] = subnet.requests(site, select(site, PREFLIGHT)).items()
    topology, places = netlist(site, lay_cables(site)["compute"]["cables"], hosts)
    (scratch / "topology").write_text(topology)
    with Simulator(root_tree(), scratch / "topology", scratch / "ibsim") as simulator:
        node = places[f"{reader}:rail0"][0]
        simulator.bring_up(node, {"sweep_interval": 0})
        host = _OnSimulator(records[reader], simulator, node)
        subnet.read(host, wanted)
    seen = parse_ibnetdiscover(host.stdout(Commands("mlx5_0", 1).discover())).endports
    sm_lid = hex(seen[hosts[reader]["ports"]["rail0"]["guid"]].lid)
    for name, state in hosts.items():
        for port in state["ports"].values():
            folder = f"/sys/class/infiniband/{port['device']}/ports/1"
            records[name]["files"] |= {f"{folder}/lid": hex(seen[port["guid"]].lid), f"{folder}/sm_lid": sm_lid}


def snapshot_of(nodes: int, kind: str) -> tuple[Path, Path]:
    """The site's folder, and its snapshot. They are made once for all groups, in the folder $FABRICOPS_BENCH_INPUTS."""
    folder = Path(os.environ["FABRICOPS_BENCH_INPUTS"], f"{kind}-{nodes}")
    if not (folder / "snapshot.json.gz").exists():
        _write(folder, nodes, kind)
    return folder / "site", folder / "snapshot.json.gz"


def state_of(nodes: int, scratch: Path) -> Path:
    """A state folder of its own, in which a RoCE site's snapshot is the latest run."""
    site, snapshot = snapshot_of(nodes, "roce")
    if not (site / ".fabricops").exists():
        cost([FABRICOPS, "history", "add", snapshot, "--site", site])
    return shutil.copytree(site / ".fabricops", scratch / f"state-{nodes}")


def _write(scratch: Path, nodes: int, kind: str) -> None:
    site = load_site(write_site(scratch / "site", nodes, kind))
    factory, template = Factory(site), _host_template(scratch, kind)
    hosts = {name: factory.build(name, index, booted=False) for index, name in enumerate(site.nodes, 1)}
    records = {name: template.filled(list(_words_of(host))) for name, host in hosts.items()}
    for index, record in enumerate(records.values()):
        record["boot_id"] = str(uuid.UUID(int=index))
    (_add_switches if kind == "roce" else _add_subnet)(site, hosts, records, scratch)
    write_snapshot(Snapshot(max(each["time"] for each in records.values()), records), scratch / "snapshot.json.gz")
