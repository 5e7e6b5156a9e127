"""The subnet managers as the subnet sees them: who is in charge, who stands by, and how the subnet is routed."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.infiniband.opensm import nvidia
from fabricops.infiniband.opensm.managers import (
    ManagerHost,
    acting_manager,
    carries_traffic,
    election,
    manager_hosts,
    nics_by_state,
)
from fabricops.infiniband.opensm.opensm_conf import DEFAULTS, PATHS, is_default, is_secret
from fabricops.infiniband.opensm.settings import root_guids
from fabricops.infiniband.subnet.named_subnet import lacks_links, named_subnet
from fabricops.infiniband.subnet.sources.diags import MASTER, STANDBY, Answer
from fabricops.infiniband.subnet.sources.view import each_subnet, subnet_source, subnet_view
from fabricops.model.check import check
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import FabricTarget, Facts
from fabricops.model.finding import Explains, Outcome, Subject, failed, passed, unknown, warned
from fabricops.model.scope import DRIFT

# ConnectX-4 and later virtual functions, as the kernel's mlx5 driver lists their PCI ids.
_VIRTUAL_FUNCTIONS = tuple(f"MT{device}" for device in range(0x1014, 0x1020, 2))


def _degraded(target: FabricTarget, expected: object, observed: object, fix: str, **more: Any) -> Outcome:
    """The subnet still works: that is drift, and no reason to hold a job back."""
    verdict = failed if target.facts.scope.purpose == DRIFT else warned
    return verdict(expected, observed, fix, affects=(), **more)


def _hosts(target: FabricTarget) -> list[ManagerHost]:
    return target.facts.memo(manager_hosts, target.fabric.name)


def _place(facts: Facts, fabric: str, guid: int) -> Subject | None:
    """The port or switch that has a GUID."""
    with suppress(Unreadable, Inapplicable):
        subnet = facts.memo(named_subnet, fabric)
        if guid in subnet.discovery.endports:
            return Subject(fabric, *subnet.end_of(subnet.discovery.endports[guid]))
        return next((Subject(fabric, name) for name, chip in subnet.chips.items() if chip.guid == guid), None)
    return None


def _declared(target: FabricTarget, answer: Answer) -> ManagerHost | None:
    """The declared manager that gave an answer. One whose GUID is not known is told by its node description."""
    hosts = _hosts(target)
    found = next((host for host in hosts if answer.guid in host.guids), None)
    nameless = [host for host in hosts if not host.guids]
    if found or not nameless:
        return found
    place = _place(target.facts, target.fabric.name, answer.guid)
    if place is None or place.device not in {*target.site.nodes, *target.site.switches}:
        raise Unreadable(f"{answer.guid:#018x} runs a manager, and the GUID of {nameless[0].end} is not known")
    return next((host for host in nameless if host.name == place.device), None)


def _who(target: FabricTarget, answer: Answer) -> str:
    place = _place(target.facts, target.fabric.name, answer.guid)
    return f"{place} ({answer.guid:#018x})" if place else f"{answer.guid:#018x}"


def _not_installed(hosts: list[ManagerHost]) -> list[str]:
    return [str(host.subject) for host in hosts if "not installed" in host.trouble]


@check("subnet.readable", over=each_subnet)
def subnet_readable(target: FabricTarget) -> Outcome:
    """An attached host can discover the subnet.

    Reads: `ibnetdiscover` on the master's host; if that fails, on up to two other hosts. For a small job in a
    large subnet, `smpquery` of the ports around it.

    Why: cables, switches and tables can be judged only from inside the subnet.

    Next: install infiniband-diags on the managers, and connect as root or with `ansible_become`. Where ports are
    protected by an M_Key, a host that is no manager needs `m_key=` in /etc/infiniband-diags/ibdiag.conf.
    """
    seen = target.facts.memo(named_subnet, target.fabric.name).discovery
    host = target.facts.memo(subnet_source, target.fabric.name).origin
    found = f"{len(seen.switches)} switches and {len(seen.hca_ports)} NIC ports{' around the job' * seen.partial}"
    return passed(found, evidence=f"read from {host}")


def _lost(target: FabricTarget, host: ManagerHost, expected: str, observed: str) -> Outcome:
    """One finding for a declared manager that does not answer, whether its process, its link or its host is gone."""
    subject, symptoms = host.subject, ["sm.*" if _not_installed([host]) else "sm.service"]
    fix = f"see why with `journalctl -u {host.service}` on {host.name}, then run `fabricops apply`"
    gone = host.evidence.error and not host.evidence.from_files
    if host.unlinked:
        subject, symptoms, fix = Subject(target.fabric.name, *host.end), ["link.state"], "reseat or replace its cable"
    elif gone:
        symptoms, fix = ["device.reachable"], f"bring {host.name} back"
    explains = Explains(tuple(symptoms), {str(subject), host.name})
    outcome = _degraded(target, expected, observed, fix, evidence=host.trouble, subject=subject, explains=explains)
    return outcome._replace(affects=[host.name]) if gone and host.name in target.affects else outcome


def _no_master(target: FabricTarget, answers: Collection[Answer] = ()) -> Outcome:
    hosts = _hosts(target)
    waiting = [str(nic.subject) for nic in target.facts.memo(nics_by_state, target.fabric.name).get("INIT", [])]
    # Where OpenSM was never installed, its files say nothing that this finding does not.
    fresh = len(_not_installed(hosts)) == len(hosts)
    symptoms = ("link.state", "link.switch-state", *(["sm.*", "subnet.*"] if fresh else ["sm.service", "sm.standby"]))
    subjects = {*waiting, *(str(host.subject) for host in hosts), target.fabric.name}
    subjects.update(
        str(end) for cable in target.fabric.cables for end in cable[:2] if cable.a.device not in target.site.nodes
    )
    managed = bool(hosts) and hosts[0].section.managed
    fix = "run `fabricops apply`" if managed else "start the subnet manager"
    states = [f"{_who(target, answer)} is {answer.state}" for answer in answers]
    return failed(
        hosts[0].name if hosts else "one master",
        f"no master: {', '.join(states)}" if states else "no subnet manager",
        "a failover takes about a minute: run this again, then see the managers' logs" if states else fix,
        evidence="; ".join(host.trouble for host in hosts) or "sminfo got no answer",
        explains=Explains(symptoms, subjects),
    )


@check("sm.master", over=each_subnet)
def sm_master(target: FabricTarget) -> Outcome | None:
    """The subnet has one master, and it is the declared manager of the highest priority.

    Reads: `sminfo`, from an attached host.

    Why: ports stay active after the last manager dies, so nothing shows until a rebooted node cannot join. After a
    failover the subnet works, with no manager to spare; pre-flight then only warns.

    Next: see why OpenSM stopped with `journalctl -u opensm` and in its log, then run `fabricops apply`.
    """
    facts, fabric, hosts = target.facts, target.fabric.name, _hosts(target)
    try:
        found = facts.memo(election, fabric)
    except (Unreadable, Inapplicable) as error:
        if isinstance(error, Unreadable) and not facts.memo(carries_traffic, fabric):
            return _no_master(target)
        facts.memo(subnet_view, fabric)
        raise
    if found.master is None:
        if found.doubt:
            return unknown(found.doubt)
        return _no_master(target, found.answers.values())
    masters = [_who(target, answer) for answer in found.answers.values() if answer.state == MASTER]
    if len(masters) > 1:
        fix = "stop a stray manager; give declared ones the same `sm_key`, and reload them so that they meet"
        return failed("one master", " and ".join(masters), fix, explains=Explains(("host.one-master",), target.affects))
    if not hosts:
        return passed(masters[0])
    acting = _declared(target, found.master)
    if acting is None:
        return None  # sm.stray names it
    if acting is hosts[0]:
        return passed(acting.name, expected=acting.name)
    first = hosts[0]
    expected, observed = f"{first.name} is master", f"the standby {acting.name} has taken over"
    if not any(answer.guid in first.guids for answer in found.answers.values()):
        return _lost(target, first, expected, observed)
    fix = f"run `fabricops apply`; if the priorities are right already, restart {first.service} on {first.name}"
    if (raised := nvidia.lasting_priority(first.section)) is not None:
        fix = f"as master, NVIDIA's OpenSM has the priority {raised}: give {first.name} a higher one, and apply"
    evidence = f"{first.name} answers, and is not master"
    return _degraded(target, expected, observed, fix, evidence=evidence, subject=first.subject)


@check("sm.standby", over=each_subnet)
def sm_standby(target: FabricTarget) -> Iterator[Outcome]:
    """Every other declared manager answers, and stands by.

    Reads: `sminfo` of each manager's port. The master's own list of managers keeps stale states, and is not trusted.

    Why: a dead standby costs nothing until the master dies too. Pre-flight only warns.

    Next: see why OpenSM stopped with `journalctl -u opensm` and in its log, then run `fabricops apply`.
    """
    try:
        found = target.facts.memo(election, target.fabric.name)
    except Unreadable:
        return  # sm.master is unknown
    for host in _hosts(target)[1:] if found.master else ():
        states = [answer.state for answer in found.answers.values() if _declared(target, answer) is host]
        if STANDBY in states or MASTER in states:
            yield passed(states[0], subject=host.subject)
        elif "discovering" in states or (found.doubt and not states):
            yield unknown(found.doubt or f"{host.name} is still discovering", subject=host.subject, affects=())
        else:
            yield _lost(target, host, STANDBY, states[0] if states else "no answer")


@check("sm.stray", over=each_subnet)
def sm_stray(target: FabricTarget) -> Iterator[Outcome]:
    """No manager runs on the subnet but the declared ones.

    Reads: `saquery SMIR` and `saquery -s`, then `sminfo` of each port that they list.

    Why: installing opensm on a compute node, or enabling it on a switch, starts a manager with no partitions and
    min-hop routing. It takes over when it outranks the others, or outlives them.

    Next: stop and mask opensm on that node, or disable the manager on that switch.
    """
    facts, fabric, hosts = target.facts, target.fabric.name, _hosts(target)
    try:
        found = facts.memo(election, fabric)
    except Unreadable:
        return  # sm.master is unknown
    if not hosts or not found.answers:
        return
    strays = [answer for answer in found.answers.values() if _declared(target, answer) is None]
    for answer in strays:
        subject = _place(facts, fabric, answer.guid) or Subject(fabric, f"{answer.guid:#018x}")
        observed = f"a manager of priority {answer.priority} is {answer.state}"
        fix = f"stop and mask OpenSM on {subject.device}, or add it to `subnet_manager.hosts`"
        more: dict[str, Any] = {"subject": subject, "evidence": f"port GUID {answer.guid:#018x}"}
        if answer.state == MASTER:
            everybody = {fabric, *map(str, target.site.nics_on(fabric))}
            symptoms = ("partition.*", "sm.sl2vl", "sm.vl-arbitration", "sm.subnet-prefix")
            yield failed("no manager", observed, fix, explains=Explains(symptoms, everybody), **more)
        else:
            yield _degraded(target, "no manager", observed, fix, **more)
    if found.doubt:
        yield unknown(found.doubt, affects=())  # as under the enhanced trust model, where `saquery` gets no list
    elif not strays:
        yield passed(f"{len(found.answers)} declared managers")


@check("sm.routing", over=each_subnet)
def sm_routing(target: FabricTarget) -> Iterator[Outcome]:
    """The first declared routing engine is the one in use, and every root switch is on the subnet.

    Reads: the last `tables configured on all switches` line in the master's log. No query of the subnet names the
    engine.

    Why: one missing or moved uplink makes ftree reject the tree. OpenSM then routes with the next engine or with
    min-hop, still logs SUBNET UP, and every job is slower. Pre-flight only warns of an engine that intent lists, and
    of any engine while a planned link between switches is missing.

    Next: mend the cabling or the root switches; OpenSM goes back to the first engine by itself.
    """
    facts, fabric = target.facts, target.fabric.name
    acting = facts.memo(acting_manager, fabric)
    if acting is None or not acting.section.routing:
        return
    with suppress(Unreadable):
        switches = facts.memo(named_subnet, fabric).discovery.switches
        if not switches:
            return
        for name, guid in root_guids(target.site, acting.section).items():
            if guid and guid not in switches and name.partition("/")[0] not in target.fabric.switches:
                yield _degraded(target, "on the subnet", "missing", "correct `roots`", item=f"root {name}")
    engine, line = acting.engine()
    wanted = acting.section.routing[0]
    fix = f"look for why {wanted} gave up in {acting.state['paths']['log_file']} on {acting.name}; check the uplinks"
    if engine == wanted:
        yield passed(engine, expected=wanted)
    elif engine in acting.section.routing or facts.memo(lacks_links, fabric):
        yield _degraded(target, wanted, engine, fix, evidence=line)
    else:
        yield failed(wanted, engine, fix, evidence=line)


@check("sm.agreement", over=each_subnet, purposes=(DRIFT,))
def sm_agreement(target: FabricTarget) -> Iterator[Outcome]:
    """The managers agree in what intent leaves open: other options, and partitions and roots that it does not declare.

    Reads: opensm.conf, the partition file and the root GUID file of every manager.

    Why: all is well until a failover, when routes change and tenants lose access.

    Next: declare the setting in intent, or make the standby's files equal to the master's.
    """
    hosts = [host for host in _hosts(target) if host.evidence.error is None and host.state["installed"]]
    for host in hosts[1:]:
        first, own = _left_open(hosts[0]), _left_open(host)
        differing = sorted(name for name in {*first, *own} if first.get(name) != own.get(name))
        if differing:
            fix = f"declare it in intent, or copy it from {hosts[0].name}"
            observed = f"differs in {', '.join(differing[:12])}"
            yield failed(f"as on {hosts[0].name}", observed, fix, subject=host.subject, affects=())
        else:
            yield passed(subject=host.subject)


def _left_open(host: ManagerHost) -> dict[str, object]:
    owned = {*host.owned_options, *PATHS, "guid", *host.section.keys, "daemon", "force_log_flush"}
    found: dict[str, object] = {
        name: value
        for name, value in host.saved_options.items()
        if name not in owned and not is_default(name, value) and (name in DEFAULTS or not is_secret(name))
    }
    if host.fabric.partitions is None:
        found["partitions"] = {pkey: {**vars(table), "name": None} for pkey, table in host.partitions.items()}
    if not host.section.routing:
        found["root GUIDs"] = host.roots
    return found


def _each_virtual_function(facts: Facts) -> list[NicTarget]:
    found = []
    for nic in facts.memo(each_nic):
        with suppress(Unreadable, Inapplicable):
            if nic.fabric.kind == "infiniband" and nic.device_text("hca_type") in _VIRTUAL_FUNCTIONS:
                found.append(nic)
    return found


@check("sm.virtualization", over=_each_virtual_function, vital=True)
def sm_virtualization(nic: NicTarget) -> Outcome | None:
    """A declared virtual function whose physical link is up has been given a virtual port by the subnet manager.

    Reads: `hca_type`, `state` and `phys_state` in sysfs, and the master's build and `virt_enabled`.

    Why: upstream OpenSM cannot set up the virtual functions of ConnectX-4 and later, and NVIDIA's does so only with
    virtualization on. They stay down on a good cable.

    Next: run NVIDIA's build (`build: nvidia`) with `options: {virt_enabled: 2}`.
    """
    if "DOWN" not in nic.port_text("state"):
        return passed("has a virtual port")
    section, acting = nic.fabric.subnet_manager, nic.facts.memo(acting_manager, nic.fabric.name)
    if "LinkUp" not in nic.port_text("phys_state") or section is None or not section.managers:
        return None
    build, enabled = section.build, section.options.get("virt_enabled", "2")
    with suppress(Unreadable, Inapplicable):
        if acting:
            build, enabled = acting.build or build, acting.running_options.get("virt_enabled", "2")
    if build == "nvidia" and enabled == "2":
        return None
    return failed(
        "a manager with virtualization on",
        "upstream OpenSM" if build == "upstream" else f"virt_enabled {enabled}",
        "run NVIDIA's build (`build: nvidia`) with `options: {virt_enabled: 2}`",
        explains=Explains(("link.state",), [str(nic.subject)]),
    )
