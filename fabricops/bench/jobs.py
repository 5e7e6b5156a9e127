"""`bench collective` and `bench scale`: a program on many nodes, with the counters that show what carried it."""

from __future__ import annotations

import math
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from fabricops.bench import launchers
from fabricops.bench.logs.nccl import parse_nccl_tests
from fabricops.bench.observations import Carried, Launch, Scaling
from fabricops.bench.on_host import allreduce
from fabricops.bench.on_host.programs import NOT_INSTALLED, RUN_VARIABLE, TIMED_OUT
from fabricops.bench.results import Results, size_text
from fabricops.bench.session import Endpoint, Session
from fabricops.jobs.fitness import pick
from fabricops.jobs.settings import intended_settings, job_nics
from fabricops.model.errors import InputError
from fabricops.model.finding import Subject
from fabricops.model.limits import MIB
from fabricops.model.site import Fabric

_NCCL_PROGRAM = "all_reduce_perf"
_GPU_BYTES, _CPU_BYTES = 1024 * MIB, 16 * MIB
_GPU_ITERATIONS, _CPU_ITERATIONS = 20, 5
_LARGEST_MPI_BYTES = 4096 * MIB
_IPOIB_OVERHEAD = 1.25
_NOT_STARTED = ("No such file or directory", "not found", "Unable to allocate resources")


class Work(NamedTuple):
    """A collective, or the user's own `command` with the `metric` that finds its throughput in its output."""

    launcher: str | None
    deadline_s: float
    program: str | None = None
    size: int | None = None
    ranks_per_node: int | None = None
    command: Sequence[str] = ()
    metric: re.Pattern[str] | None = None


class _Failed(Exception):
    def __init__(self, why: str, *, ran: bool = True) -> None:
        super().__init__(why)
        self.ran = ran


class Jobs:
    """`launch_host` is where srun runs; mpirun runs on the first node."""

    def __init__(self, session: Session, fabric: Fabric, work: Work, launch_host: str | None) -> None:
        self.session, self.fabric, self.work, self.launch_host = session, fabric, work, launch_host
        self.nics: dict[str, list[Endpoint]] = defaultdict(list)
        for at in session.endpoints(fabric):
            self.nics[at.end.device].append(at)
        site = session.site
        whole = {name: len(job_nics(site.nodes[name], (fabric.name,))) for name in self.nics}
        self.nodes = [name for name, own in self.nics.items() if sum(1 + len(at.bonded) for at in own) == whole[name]]
        self._choose_alike()
        kinds = [site.nodes[name].type for name in self.nodes]
        self.on_gpus = bool(work.program) or any(kind.needs_gpus for kind in kinds)
        counts = [kind.gpus or whole[name] for kind, name in zip(kinds, self.nodes, strict=True)]
        self.gpus = min(counts, default=0) if self.on_gpus else 0
        self.size = work.size or (_GPU_BYTES if self.on_gpus else _CPU_BYTES)
        if self.size > _LARGEST_MPI_BYTES and not self.on_gpus:
            raise InputError(f"without GPUs, --size is at most {size_text(_LARGEST_MPI_BYTES)}")
        if work.command:
            self.what, self.unit = ("throughput", "per second") if work.metric else ("time", "s")
        else:
            self.what, self.unit = f"bus bandwidth at {size_text(self.size)}", "GB/s"

    def _choose_alike(self) -> None:
        """Nodes that only serve the others have no rail; and a job lives in one partition."""
        self.nodes = [name for name in self.nodes if self.nics[name][0].nic.rail is not None] or self.nodes
        if len(partitions := {self.nics[name][0].partition for name in self.nodes}) > 1:
            raise InputError(f"these nodes are in the partitions {', '.join(sorted(partitions))}: give --partition")

    def collective(self, results: Results) -> None:
        self._repeat(self.nodes, 1, results)

    def scale(self, counts: Sequence[int], repeat: int, results: Results) -> None:
        """By default on 2, 4, 8 and so on, up to all the nodes. It stops at the first count that fails."""
        every = len(self.nodes)
        if counts and max(counts) > every >= 2:
            raise InputError(f"--counts asks for {max(counts)} nodes, and only {every} can be used")
        base = None
        for count in sorted(set(counts or [*(2**n for n in range(1, every.bit_length())), every])):
            scope = self.session.scope._replace(fabrics=(self.fabric.name,))
            values = self._repeat(pick(self.session.site, scope, self.nodes, count)[1], repeat, results)
            if len(values) < repeat:
                return
            score = 1 / median(values) if self.unit == "s" else median(values) / (count if self.work.metric else 1)
            base = base or (count, score)
            results.add("scaling efficiency", "%", f"{count} nodes", 100 * score / base[1])
            if count != base[0]:
                self.session.traffic.add(Subject(self.fabric.name), (), Scaling(count, base[0], 100 * score / base[1]))

    def _repeat(self, nodes: Sequence[str], times: int, results: Results) -> list[float]:
        session, values = self.session, list[float]()
        failure, nics = None, [at for node in nodes for at in self.nics[node]]
        try:
            if len(nodes) < (1 if self.work.command else 2) or len(self.nodes) < 2:
                raise _Failed("fewer than two nodes can be used", ran=False)
            before = session.counters(nics)
            for number in range(1, times + 1):
                session.require_idle()
                session.progress.say(f"{len(nodes)} nodes, run {number} of {times}")
                values.append(self._run(nodes))
                results.add(self.what, self.unit, f"{len(nodes)} nodes", values[-1])
            after = session.counters(nics)
            moved: dict[str, dict[str, int | None]] = {node: {} for node in nodes}
            for at in nics:
                moved[at.end.device][at.end.port] = _moved(at, before.get(at.end, {}), after.get(at.end, {}))
            # However it is arranged, a collective has each node send or receive a good part of every message.
            least = MIB if self.work.command else self.size * self._iterations * times // (4 * (self._ranks or 1))
            if len(nodes) > 1:
                every_rail = self.on_gpus and not self.work.command and not self.work.ranks_per_node
                session.traffic.add(Subject(self.fabric.name), nodes, Carried(moved, least, every_rail))
        except _Failed as error:
            failure = error
        launch = Launch(
            len(nodes), values, self.unit, self.what, str(failure) if failure else None, not failure or failure.ran
        )
        session.traffic.add(Subject(self.fabric.name), nodes, launch)
        return values

    @property
    def _iterations(self) -> int:
        return _GPU_ITERATIONS if self.on_gpus else _CPU_ITERATIONS

    @property
    def _ranks(self) -> int:
        return self.work.ranks_per_node or (1 if self.work.command else self.gpus or 1)

    def _program(self) -> list[str]:
        if self.work.command:
            return list(self.work.command)
        size, iterations = str(self.size), str(self._iterations)
        if self.on_gpus:
            return [self.work.program or _NCCL_PROGRAM, "-b", size, "-e", size, "-g", "1", "-n", iterations]
        python = shlex.split(self.session.inventory.connections[self.nodes[0]].python)
        return [*python, "-I", "-c", Path(allreduce.__file__).read_text(), size, iterations]

    def _settings(self, node: str, nodes: Sequence[str]) -> dict[str, str]:
        session, own = self.session, self.nics[node]
        devices = {nic.name: at.device for at in own for nic in (at.nic, *at.bonded)}
        scope = session.scope._replace(fabrics=(self.fabric.name,))
        settings = intended_settings(session.site, scope, session.site.nodes[node], devices)
        if own[0].partition:
            settings["NCCL_IB_PKEY"] = str(own[0].pkey_index)
        about = {"MASTER_ADDR": nodes[0], "FABRICOPS_NODE_COUNT": str(len(nodes))} if self.work.command else {}
        return settings | about | {RUN_VARIABLE: session.fleet.token}

    def _run(self, nodes: Sequence[str]) -> float:
        work, fleet, program = self.work, self.session.fleet, self._program()
        settings = {node: self._settings(node, nodes) for node in nodes}
        placement = launchers.Placement(settings, self._ranks, self.gpus, work.deadline_s, self.session.guard.job)
        if work.launcher == launchers.SRUN and self.session.guard.slurm:
            placement = launchers.in_slurms_terms(placement, self.session.guard.slurm)
        argv = (launchers.srun if work.launcher == launchers.SRUN else launchers.mpirun)(placement, program)
        host, started = self.launch_host or nodes[0], time.monotonic()
        answer = fleet.ask("run", {host: [{"argv": argv, "deadline_s": work.deadline_s}]}, work.deadline_s)
        seconds, errors = time.monotonic() - started, fleet.errors
        fleet.ask("finish", dict.fromkeys((host, *nodes)))
        if host not in answer:
            raise _Failed(f"on {host}: {errors[host]}", ran=False)
        [(status, text)] = answer[host]
        if status == TIMED_OUT or seconds >= work.deadline_s:
            raise _Failed(f"it did not finish within {work.deadline_s:g} s; {_said(text)}")
        absent = status == NOT_INSTALLED or (status and any(words in text for words in _NOT_STARTED))
        if status or not work.command:
            return self._bus_bandwidth(status, text, len(nodes), ran=not absent)
        return _metric(work.metric, text) if work.metric else seconds

    def _bus_bandwidth(self, status: int, text: str, nodes: int, *, ran: bool) -> float:
        try:
            log = parse_nccl_tests(text)
        except InputError as error:
            raise _Failed(f"its output cannot be read: {error}", ran=bool(status)) from None
        if log.wrong:
            raise _Failed(f"{log.wrong} wrong results")
        if status or not log.rows:
            raise _Failed(f"it exited with {status}{'' if status else ' and no result'}; {_said(text)}", ran=ran)
        if len(log.hosts) != nodes * self._ranks:
            hint = "build it with MPI=1, and see that the launcher starts MPI programs"
            raise _Failed(f"it ran as {len(log.hosts)} ranks, not as {nodes * self._ranks}: {hint}", ran=False)
        if not (busbw := max(log.rows, key=lambda row: row.size).busbw_gbytes_s):
            raise _Failed("its bus bandwidth rounds to 0: give a larger --size", ran=False)
        return busbw


def _said(text: str) -> str:
    """The first complaint, since a launcher's own long notice comes after it; failing that, the last lines."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip(" -*\t#")]
    complaints = [
        line for line in lines if re.search(r"(?i)\berror\b|fatal|warn |fail|not found|no such|not inst", line)
    ]
    return f"it said: {'; '.join(complaints[:2] or lines[-2:])[:400]}" if lines else "it printed nothing"


def _metric(pattern: re.Pattern[str], text: str) -> float:
    found = [match[1] for match in pattern.finditer(text)]
    if not found:
        raise _Failed(f"--metric matches nothing in its output; {_said(text)}", ran=False)
    last = found[-1] or ""
    try:
        value = float(last.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+(\.\d+)?", last) else last)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise _Failed(f"--metric found {last[:40]!r}, which is no positive number", ran=False)
    return value


def _moved(at: Endpoint, before: Mapping[str, int], after: Mapping[str, int]) -> int | None:
    """The bytes that a NIC has sent and received by RDMA. IPoIB counts as data of the port, and is taken off."""
    grown = {name: value - before[name] for name, value in after.items() if value >= before.get(name, math.inf)}
    if "port_xmit_data" in grown:
        over_ip = grown.get("ipoib_tx_bytes", 0) + grown.get("ipoib_rx_bytes", 0)
        return max(4 * (grown["port_xmit_data"] + grown.get("port_rcv_data", 0)) - int(_IPOIB_OVERHEAD * over_ip), 0)
    return (grown["sent_pkts"] + grown.get("rcvd_pkts", 0)) * (at.mtu or 4096) if "sent_pkts" in grown else None
