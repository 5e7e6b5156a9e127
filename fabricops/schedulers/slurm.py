"""Slurm, through its own commands: on this machine, or on a controller over SSH."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from fabricops.model.errors import InputError
from fabricops.model.hostlist import compress, expand
from fabricops.model.hostnames import HostNames, short_name
from fabricops.model.inventory import Connection, Inventory
from fabricops.model.site import Site
from fabricops.schedulers.errors import SchedulerError
from fabricops.system.process import ProcessError
from fabricops.system.remote import shell_on
from fabricops.system.ssh import complaint

APPLY_REASON = "fabricops apply "
CHECK_REASON = "fabricops:"

_HERE = Connection("this machine", "localhost", local=True)
# These would hide jobs from squeue, or change what it prints.
_FILTERS = "SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_STATES SQUEUE_USERS"
_UNSET = f"unset {_FILTERS} SQUEUE_FORMAT SQUEUE_FORMAT2 SINFO_PARTITION; "
_HOLDING_STATES = "RUNNING,SUSPENDED,STOPPED,COMPLETING,CONFIGURING"
_BASE_STATES = ("IDLE", "ALLOCATED", "MIXED", "DOWN", "ERROR", "FUTURE", "UNKNOWN")
_OUT_OF_SERVICE = ("DRAIN", "DOWN", "FAIL", "ERROR", "REBOOT", "INVALID_REG", "POWER")
_FIELD = re.compile(r"^ +(State|Reason|Comment)=(.*)$", re.MULTILINE)
_WHO_AND_WHEN = re.compile(r" ?\[[^\[\]@]*@[^\[\]]*\]$")
_JOB_ID = re.compile(r"[0-9]+(?:[_+][0-9]+)?")


class SlurmError(SchedulerError):
    """Slurm could not be asked, refused, or said something that we cannot read."""


class SlurmNode(NamedTuple):
    """`states` holds the base state and its flags, such as IDLE and DRAIN. `reason` is without user and time."""

    name: str
    states: frozenset[str]
    reason: str = ""
    comment: str = ""

    @property
    def busy(self) -> bool:
        """A job has it, or may have. Slurm calls a node with a suspended job idle: see `Slurm.occupied`."""
        return "COMPLETING" in self.states or not self.states & {"IDLE", "DOWN", "FUTURE"}

    @property
    def drained(self) -> bool:
        """No new job can start on it, though one may still be running."""
        return "DRAIN" in self.states

    @property
    def available(self) -> bool:
        """It is empty, and in service."""
        return self.states <= {"IDLE", "CLOUD", "DYNAMIC", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "PLANNED"}


def parse_nodes(text: str) -> dict[str, SlurmNode]:
    """The output of `scontrol show node`."""
    before, *records = re.split(r"^NodeName=", text, flags=re.MULTILINE)
    if before.strip() and before.strip() != "No nodes in the system":
        raise SlurmError(f"`scontrol show node` printed {before.strip()[:80]!r}, which is no node")
    nodes = {}
    for record in records:
        name = "".join(record.split(None, 1)[:1])
        fields = dict(reversed(_FIELD.findall(record)))
        state, separator, _ = fields.get("State", "").partition(" ThreadsPerCore=")
        base, *flags = state.replace("*", "+NOT_RESPONDING").split("+")
        base = base.rstrip("~#!%$@^-")
        if not separator or base not in _BASE_STATES or name in nodes or record.count(" ThreadsPerCore=") > 1:
            raise SlurmError(f"`scontrol show node` gives no state that we know for {name or 'a node'}: {state[:40]!r}")
        reason = _WHO_AND_WHEN.sub("", fields.get("Reason", "").strip())
        if not any(word.startswith(_OUT_OF_SERVICE) for word in (base, *flags)):
            reason = ""  # Slurm 24.11 can leave the reason of a drain on a node that has been resumed
        comment = fields.get("Comment", "").strip()
        nodes[name] = SlurmNode(name, frozenset([base, *flags]), reason, "" if comment == "(null)" else comment)
    return nodes


def require_job_id(job: str) -> None:
    if not _JOB_ID.fullmatch(job):
        raise InputError(f"'{job}' is not a Slurm job id, such as 1234, 1234_7 or 1234+0")


class Slurm:
    """Nodes are named to it, and by it, as in `hosts`, whether Slurm's own names for them are longer or shorter."""

    def __init__(self, controller: Connection | None = None, timeout_s: float = 60, hosts: Iterable[str] = ()) -> None:
        self.controller = controller or _HERE
        self._timeout_s = timeout_s
        self._hosts = HostNames(hosts)
        self._spelling: dict[str, str] = {}

    @classmethod
    def of(cls, site: Site, inventory: Inventory) -> Slurm:
        """A site's Slurm."""
        rollout, hosts = site.rollout, [*site.nodes, *site.absent]
        if rollout.controller is None:
            return cls(hosts=hosts)
        if rollout.controller not in inventory.connections:
            raise InputError(f"rollout.controller names {rollout.controller}, which is not in the inventory")
        return cls(inventory.connections[rollout.controller], hosts=hosts)

    def run(self, argv: Sequence[str], timeout_s: float | None = None, *, epoch_times: bool = False) -> str:
        """The output of any of Slurm's commands, which has to succeed."""
        script = _UNSET + "SLURM_TIME_FORMAT=%s " * epoch_times + shlex.join(argv)
        try:
            output = shell_on(self.controller, script, timeout_s=timeout_s or self._timeout_s)
        except ProcessError as error:
            raise SlurmError(f"Slurm's {argv[0]} could not be run: {error}") from None
        if output.status == 127:
            raise SlurmError(
                f"Slurm's {argv[0]} is not installed on {self.controller.name}:"
                " name a host that has it in `rollout.controller`"
            )
        if output.status:
            said = complaint(output.stderr.strip() or output.stdout)
            raise SlurmError(f"`{' '.join(argv[:3])}` failed on {self.controller.name}: {said[:200]}")
        return output.stdout

    def nodes(self, only: str | None = None) -> dict[str, SlurmNode]:
        """Every node, in a partition or not; or only the one named."""
        found = self._show(only)
        ours = (HostNames([only]) if only else self._hosts).pair(found)
        self._spelling.update((name, theirs) for theirs, name in ours.items())
        renamed = (node._replace(name=ours.get(name, name)) for name, node in found.items())
        return {node.name: node for node in renamed if only in (None, node.name)}

    def _show(self, only: str | None) -> dict[str, SlurmNode]:
        command = ["scontrol", "--all", "show", "node"]
        for name in dict.fromkeys([only, short_name(only)] if only else []):
            try:
                return parse_nodes(self.run([*command, name]))
            except SlurmError as error:
                if "not found" not in str(error):
                    raise
        found = parse_nodes(self.run(command))
        if only and not HostNames([only]).pair(found):
            raise SlurmError(f"Slurm knows no node {only}, by a longer or a shorter name either")
        return found

    def own_name(self, node: str) -> str:
        """Slurm's spelling of a node that `nodes` has listed."""
        return self._spelling.get(node, node)

    def expand(self, hostlists: Iterable[str]) -> list[str]:
        """The nodes of hostlists that Slurm printed."""
        try:
            names = list(dict.fromkeys(name for hostlist in hostlists for name in expand(hostlist)))
        except InputError as error:
            raise SlurmError(f"squeue's output cannot be read: {error}") from None
        ours = {theirs: name for name, theirs in self._spelling.items()} or self._hosts.pair(names)
        return [ours.get(name, name) for name in names]

    def partition_of(self, nodes: Collection[str]) -> str | None:
        """A partition that is up and has all these nodes: the default one if it does. None if there is none."""
        members: dict[str, list[str]] = {}
        for line in self.run(["sinfo", "--all", "--noheader", "--format=%P|%a|%N"]).split():
            name, _, rest = line.partition("|")
            if rest.startswith("up|"):
                members.setdefault(name, []).append(rest.removeprefix("up|"))
        whole = [name for name, lists in members.items() if set(nodes) <= set(self.expand(lists))]
        return min(whole, key=lambda name: not name.endswith("*")).rstrip("*") if whole else None

    def holding_jobs(self, fields: str) -> str:
        """A line in squeue's format `fields` for each job that holds nodes, be it suspended or still ending."""
        squeue = ["squeue", "--all", "--noheader", f"--states={_HOLDING_STATES}", f"--format={fields}"]
        return self.run(squeue, epoch_times=True)

    def occupied(self) -> set[str]:
        """The nodes that some job holds."""
        return set(self.expand(set(self.holding_jobs("%N").split())))

    def idle(self) -> list[str]:
        """The nodes that are in service and have no job."""
        occupied = self.occupied()
        return [name for name, node in self.nodes().items() if node.available and name not in occupied]

    def job_nodes(self, job: str) -> list[str]:
        """The nodes of a job that has started, in Slurm's order. Slurm forgets a job some minutes after its end."""
        require_job_id(job)
        try:
            lists = self.run(["squeue", "--all", "--noheader", "--states=all", f"--jobs={job}", "--format=%N"])
        except SlurmError as error:
            if "Invalid job id" in str(error):
                raise InputError(f"Slurm knows no job {job}") from None
            raise
        if not lists.split():
            raise InputError(f"job {job} has no nodes: it has not started, or Slurm has forgotten it")
        return self.expand(lists.split())

    def drain(self, nodes: Collection[str], reason: str) -> None:
        self._update(nodes, "state=drain", f"reason={reason}")

    def resume(self, nodes: Collection[str]) -> None:
        """The caller has made sure that the drains are its own."""
        self._update(nodes, "state=resume")

    def comment(self, nodes: Collection[str], text: str) -> None:
        self._update(nodes, f"comment={text}")

    def _update(self, nodes: Collection[str], *settings: str) -> None:
        if nodes:
            self.run(["scontrol", "update", f"nodename={compress([*map(self.own_name, nodes)])}", *settings])
