"""The nodes of one traffic test: finding their NICs, keeping off other people's jobs, and running flows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fabricops.bench.fleet import Fleet
from fabricops.bench.idle import Guard, NodesTaken
from fabricops.bench.logs.perftest import Row, parse_perftest
from fabricops.bench.observations import Busy, Traffic, Unusable
from fabricops.bench.on_host.programs import TIMED_OUT
from fabricops.engine.catalogue import settings_of
from fabricops.hosts.nics.locate import selector
from fabricops.infiniband.opensm.partitions_conf import FULL_BIT
from fabricops.jobs.settings import job_nics, job_partition
from fabricops.model.check import Check
from fabricops.model.errors import InputError
from fabricops.model.finding import Status, Subject
from fabricops.model.hostlist import compress
from fabricops.model.inventory import Inventory
from fabricops.model.progress import Progress
from fabricops.model.sections.cabling import End
from fabricops.model.sections.nodes import Nic
from fabricops.model.sections.subnet import DEFAULT_PKEY
from fabricops.model.site import Fabric
from fabricops.model.snapshot import Snapshot

BANDWIDTH, LATENCY = "ib_write_bw", "ib_write_lat"
# 4 s before a packet is sent again, as in NCCL: a congested path is then slow, and not broken.
PATIENT = ("-u", "20")
_RDMA_FAILURES = ("Completion with error", "Failed status", "to RTR")


@dataclass
class Endpoint:
    """A NIC that is ready for traffic. `pkeys` has (index, key) for each slot in use."""

    end: End
    nic: Nic
    device: str
    port: int
    netdev: str | None
    rate_gbps: float
    cpus: Sequence[int]
    mtu: int | None = None
    gid_index: int | None = None
    address: str | None = None
    pkeys: Sequence[Sequence[int]] = ()
    partition: str = ""
    pkey_index: int = 0
    bonded: list[Nic] = field(default_factory=list)

    @property
    def rail(self) -> str:
        plane = f" plane {self.nic.plane}" if self.nic.plane else ""
        return self.nic.name if self.nic.rail is None else f"rail {self.nic.rail}{plane}"

    def index_of(self, pkey: int) -> int | None:
        indexes = {key: index for index, key in reversed(self.pkeys)}
        return indexes.get(pkey | FULL_BIT, indexes.get(pkey))


class Transfer(NamedTuple):
    """`argv` is perftest's program with the options that both ends share."""

    sender: Endpoint
    receiver: Endpoint
    argv: Sequence[str]


class Result(NamedTuple):
    """`value` is Gb/s or microseconds: 0 if the fabric carried nothing, None if the test could not be made."""

    value: float | None
    mtu: int | None = None
    error: str = ""


@dataclass
class Session:
    """Without `strict`, a node that a job holds is skipped; with it, unknown. `snapshot` reads the switches."""

    traffic: Traffic
    inventory: Inventory
    fleet: Fleet
    guard: Guard
    snapshot: Callable[[], Snapshot]
    timeout_s: float
    progress: Progress
    strict: bool
    nodes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.site, self.scope = self.traffic.site, self.traffic.scope
        self.left_out = Status.UNKNOWN if self.strict else Status.SKIPPED

    def settings(self, check: Check) -> Mapping[str, Any]:
        return {**check.settings, **(settings_of(self.site, check) or {})}

    def enabled(self, check: Check) -> bool:
        return settings_of(self.site, check) is not None

    def claim(self) -> None:
        """Settle on the nodes of the scope that are idle and answer."""
        busy = self.guard.busy(self.fleet, self.scope.nodes)
        for node, why in busy.items():
            status = Status.UNKNOWN if why.startswith("nothing") else self.left_out
            self.traffic.add(Subject(device=node), (node,), Busy(why, status))
        self.nodes = [node for node in self.scope.nodes if node not in busy and node not in self.fleet.lost]
        if busy:
            self.progress.say(f"Leaving out {compress(busy)}: {next(iter(busy.values()))}")

    def require_idle(self) -> None:
        if busy := self.guard.busy(self.fleet, self.nodes):
            raise NodesTaken(f"traffic was stopped for {compress(busy)}: {next(iter(busy.values()))}")

    def endpoints(self, fabric: Fabric, *, in_partition: bool = True) -> list[Endpoint]:
        """The NICs that jobs use on a fabric, in the job's partition; or else all its NICs. Others get a finding."""
        wanted = {}
        for node in self.nodes:
            own = [nic for nic in self.site.nodes[node].type.nics.values() if nic.fabric == fabric.name]
            if nics := job_nics(self.site.nodes[node], (fabric.name,)) if in_partition else own:
                wanted[node] = nics
        roce = fabric.kind == "roce"
        asked = {
            node: [{**selector(n), "roce": roce, "subnet": n.subnet} for n in nics] for node, nics in wanted.items()
        }
        answers, found = self.fleet.ask("survey", asked), dict[tuple[str, str, int], Endpoint]()
        for node, nics in wanted.items():
            failure = [] if node in self.fleet.lost else [{"error": self.fleet.errors.get(node)}] * len(nics)
            for nic, answer in zip(nics, answers.get(node, failure), strict=False):
                made = self._endpoint(fabric, End(node, nic.name), nic, answer, in_partition)
                if isinstance(made, Unusable):
                    self.traffic.add_for_nic(fabric.name, End(node, nic.name), made)
                elif (first := found.setdefault((node, made.device, made.port), made)) is not made:
                    first.bonded.append(nic)
                    first.rate_gbps += self.site.rate_gbps(node, nic) or 0
        return list(found.values())

    def _endpoint(
        self, fabric: Fabric, end: End, nic: Nic, answer: dict[str, Any], in_partition: bool
    ) -> Endpoint | Unusable:
        if nic.address_in_pods and "GID" in answer.get("fault", ""):
            return Unusable("its addresses are in pods, and traffic needs one on the host", self.left_out)
        if "device" not in answer:
            return Unusable(answer["fault"], Status.FAIL) if "fault" in answer else Unusable(answer["error"])
        made = Endpoint(end, nic, **answer)
        made.rate_gbps = self.site.rate_gbps(end.device, nic) or made.rate_gbps
        if not fabric.partitions or not in_partition:
            return made
        own = [each for each in fabric.partitions.values() if "full" in (each.everyone, each.members.get(end))]
        partition = job_partition(
            fabric, end, self.scope.partition if self.scope.partition in fabric.partitions else None
        )
        if partition is None and own:
            return Unusable("it is a full member of several partitions: choose one with --partition")
        if partition is None or partition not in own:
            why = f"it is a full member of {f'other partitions than {partition.name}' if partition else 'no partition'}"
            return Unusable(why, self.left_out if nic.rail is not None else Status.SKIPPED)
        index = made.index_of(partition.pkey & DEFAULT_PKEY)
        if index is None:
            return Unusable(f"its P_Key table lacks {partition.name} ({partition.pkey:#06x})", Status.FAIL)
        made.partition, made.pkey_index = partition.name, index
        return made

    def counters(self, endpoints: Sequence[Endpoint]) -> dict[End, dict[str, int]]:
        """Those of the NICs whose hosts answer."""
        by_host, asked = defaultdict(list), defaultdict(list)
        for each in endpoints:
            fabric = self.site.fabrics[each.nic.fabric]
            priority = fabric.qos.priority if fabric.qos else 0 if fabric.kind == "roce" else None
            by_host[each.end.device].append(each.end)
            asked[each.end.device].append(
                {"device": each.device, "port": each.port, "netdev": each.netdev, "priority": priority}
            )
        answers = self.fleet.ask("counters", asked)
        return {end: found for host in answers for end, found in zip(by_host[host], answers[host], strict=True)}

    def run(self, transfers: Sequence[Transfer], seconds: float) -> list[Result]:
        """Run transfers that take about `seconds`, all at once: every server listens before any client starts."""
        if not transfers:
            return []
        self.require_idle()
        deadline_s = seconds + self.timeout_s / 3
        results: dict[int, Result] = {}
        servers = {n: self._job(t.receiver, t.argv, deadline_s + self.timeout_s) for n, t in enumerate(transfers)}
        receivers = {n: transfer.receiver.end.device for n, transfer in enumerate(transfers)}
        clients = {}
        for n, port in self._each("listen", servers, receivers, 0, results).items():
            sender, receiver, argv = transfers[n]
            if isinstance(port, int):
                names = [receivers[n], self.inventory.connections[receivers[n]].address, receiver.address]
                clients[n] = self._job(sender, [*argv, "-p", str(port)], deadline_s) | {
                    "peer": list(filter(None, names))
                }
            else:
                results[n] = Result(None, error=f"on {receivers[n]}: {last_words(*port)}")
        senders = {n: transfers[n].sender.end.device for n in clients}
        outputs = self._each("run", clients, senders, deadline_s, results)
        served = self._each("finish", servers, receivers, 0, results)
        for n, (status, text) in outputs.items():
            if n in served:
                results[n] = _result(status, text, senders[n], receivers[n], served[n], seconds)
        return [results[n] for n in range(len(transfers))]

    def _each(
        self, action: str, jobs: Mapping[int, Any], hosts: Mapping[int, str], seconds: float, failed: dict[int, Result]
    ) -> dict[int, Any]:
        numbers = defaultdict(list)
        for n in jobs:
            numbers[hosts[n]].append(n)
        answers = self.fleet.ask(action, {host: [jobs[n] for n in own] for host, own in numbers.items()}, seconds)
        for host, why in self.fleet.errors.items():
            failed |= {n: failed.get(n) or Result(None, error=f"on {host}: {why}") for n in numbers[host]}
        return {n: answer for host in answers for n, answer in zip(numbers[host], answers[host], strict=False)}

    def _job(self, at: Endpoint, argv: Sequence[str], deadline_s: float) -> dict[str, Any]:
        """One end of a transfer, with the job's own GID, traffic class, service level, partition and NUMA node."""
        fabric = self.site.fabrics[at.nic.fabric]
        options = ["-d", at.device, "-i", str(at.port), "-F"]
        if at.gid_index is None:
            classes = fabric.traffic_classes or {}
            chosen = classes.get(self.scope.traffic_class or "") or next(iter(classes.values()), None)
            options += [f"--pkey_index={at.pkey_index}", "-S", str(chosen.sl if chosen else 0)]
        else:
            options += ["-x", str(at.gid_index), *([f"--tclass={fabric.qos.tos}"] if fabric.qos else [])]
        return {"argv": [*argv, *options], "cpus": at.cpus, "deadline_s": deadline_s}


def last_words(status: int, text: str, count: int = 4) -> str:
    """Why a program failed, without perftest's banner."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip(" -*\t")]
    said = [line for line in lines if " : " not in line and not line.endswith(("Test", "connect... *"))]
    ending = "it did not finish in time" if status == TIMED_OUT else f"it exited with {status}"
    return "; ".join(said[-count:])[:400] if said and status != TIMED_OUT else ending


def _value(row: Row, seconds: float) -> float:
    """perftest prints a rate of 0 when it cannot calibrate its clock, as on a busy host; its count is still right."""
    if row.gbps or row.latency_us or not row.iterations:
        return row.gbps or row.latency_us or 0.0
    sampled_s = seconds - 2 * (seconds // 4)
    return sampled_s * 1e6 / (2 * row.iterations) if row.gbps is None else 8e-9 * row.size * row.iterations / sampled_s


def _result(status: int, text: str, sender: str, receiver: str, server: Sequence[Any], seconds: float) -> Result:
    """Only a failure of RDMA itself counts against the fabric."""
    try:
        log = parse_perftest(text)
    except InputError as error:
        return Result(None, error=f"on {sender}, perftest's output cannot be read: {error}")
    if log.rows:
        return Result(_value(log.rows[0], seconds), log.mtu)
    if any(words in text for words in _RDMA_FAILURES) or (log.connected and status == TIMED_OUT):
        return Result(0.0, log.mtu, last_words(status, text))
    if "to RTR" in server[1]:
        return Result(0.0, log.mtu, last_words(*server))
    theirs = f"; on {receiver}: {last_words(*server)}" if server[0] == 1 else ""
    return Result(None, error=f"on {sender}: {last_words(status, text)}{theirs}")
