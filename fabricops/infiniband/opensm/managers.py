"""The subnet managers as they are: each on its own host, and all of them as the subnet sees them."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from fabricops.hosts.nics.ports import parse_state
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.infiniband.opensm.opensm_conf import (
    DEFAULTS,
    PATHS,
    UNSET,
    build_of,
    is_default,
    is_secret,
    needs_restart,
    parse_guids,
    parse_options,
)
from fabricops.infiniband.opensm.partitions_conf import PartitionError, Table, open_tables, parse_rules, tables
from fabricops.infiniband.opensm.reads import service_name
from fabricops.infiniband.opensm.settings import QOS_OPTIONS, QOS_OVERRIDES, managers_of, wanted_options
from fabricops.infiniband.subnet.sources.diags import MASTER, Answer, parse_manager_lids, parse_sminfo
from fabricops.infiniband.subnet.sources.saved import saved_subnet
from fabricops.infiniband.subnet.sources.view import discovered, subnet_view
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts, Target
from fabricops.model.finding import Subject
from fabricops.model.sections.cabling import End
from fabricops.model.sections.subnet import Manager, SubnetManager
from fabricops.model.site import Fabric

_UNIT_MARK = "X-Fabricops=opensm"


class ManagerHost(Target):
    """A declared manager's own process and files. Whatever could not be read raises Unreadable."""

    def __init__(self, facts: Facts, fabric: Fabric, section: SubnetManager, manager: Manager) -> None:
        duties = sum(one.host == manager.host for other in facts.site.fabrics.values() for one in managers_of(other))
        super().__init__(facts, Subject(fabric.name, manager.host, manager.nic if duties > 1 else None), ())
        self.fabric, self.section, self.manager, self.name = fabric, section, manager, manager.host
        self.end = End(manager.host, manager.nic)
        self.evidence = facts.snapshot.evidence(manager.host)
        self.service = service_name(facts.site, fabric.name, manager.host)

    @property
    def state(self) -> dict[str, Any]:
        self.evidence.require_live("OpenSM's process")
        found: dict[str, Any] = self.evidence.note(f"manager {self.fabric.name}")
        return found

    @cached_property
    def guids(self) -> set[int]:
        """Its port's GUID: the recorded one and, after a swap, the new one."""
        guids = {self.site.identities.get(str(self.end))}
        with suppress(Unreadable, Inapplicable):
            guids.add(self.state["guid"])
        return {guid for guid in guids if guid}

    def file(self, kind: str) -> str | None:
        path = self.state["paths"][kind]
        if path != UNSET and not path.startswith("/"):
            raise Unreadable(f"OpenSM on {self.name} is given the relative path {path}")
        return None if path == UNSET else self.evidence.maybe_text(path)

    @cached_property
    def saved_options(self) -> dict[str, str]:
        """What it would start with."""
        return {**parse_options(self.file("config") or ""), **(self.state["process"] or {}).get("options", {})}

    @cached_property
    def running_options(self) -> dict[str, str]:
        """OpenSM reads its file again at every heavy sweep, but keeps some options from its start."""
        started = self.file("started") if self.state["process"] else None
        if started is None:
            return self.saved_options
        kept = {name: value for name, value in parse_options(started).items() if needs_restart(name)}
        return {**{name: value for name, value in self.saved_options.items() if not needs_restart(name)}, **kept}

    @cached_property
    def owned_options(self) -> dict[str, str | None]:
        """The intended value of each option that is compared. None is for one that is set, and not declared."""
        section, classes = self.section, self.fabric.traffic_classes
        wanted: dict[str, str | None] = {**wanted_options(self.site, self.fabric, section, self.manager)}
        found = {**self.saved_options, **self.running_options}
        if not section.managed and found.get("guid", DEFAULTS["guid"]) == DEFAULTS["guid"]:
            wanted.pop("guid", None)  # sm.master tells whether it found the right port
        left_alone = {*PATHS, *wanted, "guid", "routing_engine", "daemon", "force_log_flush"}
        for name, value in found.items():
            if name in left_alone or name not in DEFAULTS or is_secret(name):
                continue
            if classes is not None and name in QOS_OVERRIDES:
                wanted[name] = DEFAULTS[name]
            elif name not in QOS_OPTIONS and section.build == "upstream" and not is_default(name, value):
                wanted[name] = None
        return wanted

    @property
    def has_our_unit(self) -> bool:
        return _UNIT_MARK in (self.file("unit") or "")

    @property
    def supervised(self) -> bool:
        process = self.state["process"]
        return bool(process) and process["service"] == self.service and self.file("started") is not None

    @cached_property
    def _partitions(self) -> tuple[dict[int, Table], str | None]:
        text = self.file("partition_config_file")
        try:
            return (open_tables(), "missing") if text is None else (tables(parse_rules(text + "\n")), None)
        except PartitionError as error:
            return open_tables(), f"rejected by OpenSM ({error})"

    @property
    def partitions(self) -> dict[int, Table]:
        """The partitions that it makes of its file."""
        return self._partitions[0]

    @property
    def partition_fault(self) -> str | None:
        """Why it would open the whole fabric."""
        return self._partitions[1]

    @property
    def roots(self) -> list[int] | None:
        if self.state["paths"]["root_guid_file"] == UNSET:
            return None
        return parse_guids(self.file("root_guid_file") or "")

    @property
    def log(self) -> list[str]:
        lines: list[str] = self.evidence.note(f"log {self.fabric.name}")
        return lines

    @property
    def build(self) -> str | None:
        """By the version in its log; None when that has been rotated away."""
        with suppress(Unreadable):
            for version in re.findall(r"-> OpenSM (\d\S*)", "\n".join(self.log)):
                return build_of(version)
        return None

    def engine(self) -> tuple[str, str]:
        """The engine that last routed the subnet, and the line that says so."""
        match = re.search(r"(\S+) tables configured on all switches", self.log[-1]) if self.log else None
        if match:
            return match[1], self.log[-1]
        if self.log and self.running_options.get("force_log_flush") == "TRUE":
            raise Unreadable(f"the log on {self.name} names no routing since OpenSM became master")
        raise Inapplicable(f"the log on {self.name} names no routing engine: it was rotated away, or is not flushed")

    @property
    def unlinked(self) -> bool:
        return any(nic.end == self.end for nic in self.facts.memo(nics_by_state, self.fabric.name).get("DOWN", ()))

    @property
    def trouble(self) -> str:
        """Why it may not be answering, as far as its host tells."""
        try:
            state = self.state
        except (Unreadable, Inapplicable) as error:
            return f"{self.name} could not be read: {error}"
        if self.unlinked:
            return f"{self.end} has no link"
        if not state["process"]:
            return f"OpenSM is not {'running' if state['installed'] else 'installed'} on {self.name}"
        if state["process"]["guid"] in self.guids:
            return f"OpenSM runs on {self.name}: see its log"
        port = f"port {state['process']['guid']:#018x}" if state["process"]["guid"] else "whichever port comes first"
        return f"OpenSM on {self.name} is bound to {port}, not to {self.end}"


def manager_hosts(facts: Facts, fabric: str) -> list[ManagerHost]:
    intent = facts.site.fabrics[fabric]
    section = intent.subnet_manager
    return [ManagerHost(facts, intent, section, manager) for manager in section.managers] if section else []


def each_manager(facts: Facts) -> list[ManagerHost]:
    """The declared managers in scope whose hosts answered."""
    every = [host for fabric in facts.scope.fabrics for host in facts.memo(manager_hosts, fabric)]
    return [host for host in every if host.name in facts.scope.nodes and host.evidence.error is None]


class Election(NamedTuple):
    """`answers` has every manager that answered, by port GUID. `doubt` says why there may be others."""

    master: Answer | None
    answers: dict[int, Answer]
    doubt: str | None


def election(facts: Facts, fabric: str) -> Election:
    if facts.snapshot.from_files:
        listed = {answer.guid: answer for answer in facts.memo(saved_subnet, fabric).managers()}
        return Election(next((answer for answer in listed.values() if answer.state == MASTER), None), listed, None)
    view = facts.memo(subnet_view, fabric)
    run, commands = view.evidence.run, view.commands
    first = parse_sminfo(run(commands.sminfo()))
    answers, doubt = {first.guid: first} if first else {}, None
    for address in view.note("managers"):
        try:
            answer = parse_sminfo(run(commands.sminfo(address)))
            answers.update({answer.guid: answer} if answer else {})
        except Unreadable as error:
            doubt = str(error)
    try:
        for argv in commands.manager_lists():
            if first or " ".join(argv) in view.evidence.record["commands"]:  # a master answered by directed route
                parse_manager_lids(view.evidence.stdout(argv))
    except Unreadable as error:
        doubt = str(error)
    return Election(next((answer for answer in answers.values() if answer.state == MASTER), None), answers, doubt)


def masters_of(facts: Facts, fabric: str) -> list[Answer]:
    """Those that call themselves master; none if that could not be read."""
    with suppress(Unreadable, Inapplicable):
        return [answer for answer in facts.memo(election, fabric).answers.values() if answer.state == MASTER]
    return []


def acting_manager(facts: Facts, fabric: str) -> ManagerHost | None:
    """The declared manager that is master now."""
    with suppress(Unreadable, Inapplicable):
        master = facts.memo(election, fabric).master
        return next((host for host in facts.memo(manager_hosts, fabric) if master and master.guid in host.guids), None)
    return None


def nics_by_state(facts: Facts, fabric: str) -> dict[str, list[NicTarget]]:
    found: dict[str, list[NicTarget]] = {}
    for nic in facts.memo(each_nic):
        with suppress(Unreadable, Inapplicable):
            if nic.fabric.name == fabric:
                found.setdefault(parse_state(nic.port_text("state")), []).append(nic)
    return found


def carries_traffic(facts: Facts, fabric: str) -> bool:
    """False only for a subnet that no manager has set up. Ports stay active when the last one dies."""
    states = facts.memo(nics_by_state, fabric)
    if "ACTIVE" in states:
        return True
    with suppress(Unreadable, Inapplicable):
        return any(port.lid not in (0, 0xFFFF) for port in facts.memo(discovered, fabric).endports.values())
    return "INIT" not in states
