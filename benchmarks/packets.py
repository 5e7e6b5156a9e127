"""The management packets of a `drift` and of a small job's pre-flight, as ibsim counts them."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks.measure import Row
from benchmarks.sites import write_site
from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.infiniband.subnet import reads
from fabricops.infiniband.subnet.counters import readings
from fabricops.intent.site import load_site
from fabricops.lab.hardware import Factory
from fabricops.lab.netlist import netlist, switch_guids
from fabricops.lab.roottree import root_tree
from fabricops.lab.simulator import Simulator
from fabricops.lab.wiring import lay_cables
from fabricops.model.facts import Facts
from fabricops.model.finding import Status
from fabricops.model.scope import PREFLIGHT, Scope
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from tests.support.simulated_reader import SimulatedReader

NODES = 250  # which leaves the manager a port
_PER_CENT = 2


class _Count(NamedTuple):
    packets: int
    counted_ports: int


def _site(folder: Path, nodes: int) -> Path:
    """With a manager, and with partitions and traffic classes, so that their tables are read too."""
    fabric: dict[str, Any] = {
        "cabling": [{"cable": {"a": "sm1:ib0", "b": f"leaf{-(-nodes // 32) * 8:05}:32"}}],
        "subnet_manager": {"hosts": {"sm1": {"nic": "ib0", "priority": 14}}},
        "partitions": {"default": {"membership": "full"}},
        "traffic_classes": {"training": {"sl": 0, "vl": 0, "weight": 192}},
    }
    kinds = {"manager": {"nics": {"ib0": {"device": "mlx5_0", "fabric": "compute"}}}}
    more = {"version": 1, "fabrics": {"compute": fabric}, "node_types": kinds, "nodes": {"sm1": {"type": "manager"}}}
    (write_site(folder, nodes) / "intent/manager.yml").write_text(yaml.safe_dump(more))
    (folder / "hosts.ini").write_text((folder / "hosts.ini").read_text() + "[managers]\nsm1\n")
    return folder


def _packets(simulator: Simulator) -> int:
    simulator.console("")
    return (simulator.folder / "ibsim.log").read_bytes().count(b" process_packet: ")


def _count(site: Site, scope: Scope, simulator: Simulator, node: str) -> _Count:
    """Only the manager's host is read: no other sends a management packet."""
    before, host = _packets(simulator), SimulatedReader(simulator, node, simulator.folder / "host", timeout_s=3600)
    reads.read(host, reads.requests(site, scope)["sm1"])
    packets, facts = _packets(simulator) - before, Facts(site, scope, Snapshot(time.time(), {"sm1": host.record}))
    checks = [each for each in built_in_checks() if each.id.startswith(("subnet.", "cable.", "link.switch-"))]
    report = judge(facts, checks=checks)
    if report.findings or not report.counts[Status.PASS] or reads.fallback(site, scope, facts.snapshot):
        raise RuntimeError(f"the subnet was not read as healthy, and so would look cheap: {report.findings[:3]}")
    return _Count(packets, sum(len(each.asked or ()) for each in readings(facts, "compute").counters.values()))


def _measure(scratch: Path, nodes: int) -> tuple[int, _Count, _Count]:
    """A discovery, a `drift`, and a job."""
    site = load_site(_site(scratch / "site", nodes))
    factory = Factory(site)
    hosts = {name: factory.build(name, index, booted=False) for index, name in enumerate(site.nodes)}
    guids = {f"{name}:{nic}": port["guid"] for name, host in hosts.items() for nic, port in host["ports"].items()}
    site = dataclasses.replace(site, identities=guids | switch_guids(site))
    topology, places = netlist(site, lay_cables(site)["compute"]["cables"], hosts)
    (scratch / "topology").write_text(topology)
    job = [f"gpu{number + 1:05}" for number in range(-(-nodes * _PER_CENT // 100))]
    with Simulator(root_tree(), scratch / "topology", scratch / "ibsim") as simulator:
        node = places["sm1:ib0"][0]
        simulator.bring_up(node, {"sweep_interval": 0})
        simulator.console("Verbose 1")
        simulator.run(node, ["ibnetdiscover"], 3600)
        discovery = _packets(simulator)
        drift = _count(site, select(site), simulator, node)
        return discovery, drift, _count(site, select(site, PREFLIGHT, nodes=job), simulator, node)


def _row(work: str, count: _Count, discovery: int, target: float) -> Row:
    times = (count.packets - count.counted_ports) / discovery
    measured = f"{count.packets:,} against {discovery:,}: {times:.2f} times, beside {count.counted_ports:,} ports"
    return Row(work, measured, f"{target:g} discoveries, beside one counter query for each port", times <= target)


def rows(scratch: Path) -> Iterator[Row]:
    discovery, drift, job = _measure(scratch / "whole", NODES)
    yield _row(f"Management packets of one InfiniBand `drift`, {NODES} nodes", drift, discovery, 1.5)
    yield _row(f"The same for a job on {_PER_CENT}% of the nodes", job, discovery, 0.25)
    _, small_drift, small_job = _measure(scratch / "tenth", NODES // 10)
    growth = drift.packets / small_drift.packets, job.packets / small_job.packets
    measured = "{:.1f} times the packets for `drift`, {:.1f} for the job".format(*growth)
    yield Row(f"The same, {NODES // 10} to {NODES} nodes", measured, "at most 12 times", max(growth) <= 12)
