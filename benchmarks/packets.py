"""The management packets of a `drift` and of a small job's pre-flight, as ibsim counts them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from benchmarks.measure import Row
from benchmarks.sites import write_site
from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.infiniband.subnet.counters import readings
from fabricops.model.facts import Facts
from fabricops.model.finding import Status
from fabricops.model.scope import PREFLIGHT, Scope
from tests.support.simulated_subnet import PATIENCE_S, SimulatedSubnet, simulated_subnet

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
    kinds = {"manager": {"nics": {"ib0": {"pci": "0000:3b:00.0", "fabric": "compute"}}}}
    more = {"version": 1, "fabrics": {"compute": fabric}, "node_types": kinds, "nodes": {"sm1": {"type": "manager"}}}
    (write_site(folder, nodes) / "intent/manager.yml").write_text(yaml.safe_dump(more))
    (folder / "hosts.ini").write_text((folder / "hosts.ini").read_text() + "[managers]\nsm1\n")
    return folder


def _count(subnet: SimulatedSubnet, scope: Scope) -> _Count:
    before = subnet.packets()
    facts = Facts(subnet.site, scope, subnet.collect(scope))
    packets, verdicts = subnet.packets() - before, judge(facts, keep_all=True).findings
    of_subnet = {each.status for each in verdicts if each.check.startswith(("subnet.", "cable.", "link.switch-"))}
    if of_subnet - {Status.SKIPPED} != {Status.PASS}:
        raise RuntimeError("the subnet was not read as healthy, and a reading that failed would look cheap")
    return _Count(packets, sum(len(each.asked or ()) for each in readings(facts, "compute").counters.values()))


def _measure(scratch: Path, nodes: int) -> tuple[int, _Count, _Count]:
    """A discovery, a `drift`, and a job."""
    with simulated_subnet(_site(scratch / "site", nodes), scratch) as subnet:
        before = subnet.packets()
        subnet.simulator.run(subnet.places["sm1:ib0"][0], ["ibnetdiscover"], PATIENCE_S)
        discovery, site = subnet.packets() - before, subnet.site
        job = [f"gpu{number + 1:05}" for number in range(-(-nodes * _PER_CENT // 100))]
        return discovery, _count(subnet, select(site)), _count(subnet, select(site, PREFLIGHT, nodes=job))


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
