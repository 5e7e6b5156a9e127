"""What a rollout needs of the cluster, and how it tells that nodes are as well after a change as before."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

from fabricops.deploy.area import Readback
from fabricops.infiniband.opensm.managers import acting_manager, election, manager_hosts
from fabricops.infiniband.subnet.sources.diags import STANDBY
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Status
from fabricops.model.hostlist import compress, expand
from fabricops.model.inventory import Inventory

_LINK_CHECKS = ("nic.present", "link.state")


class Cluster(Protocol):
    @property
    def inventory(self) -> Inventory: ...

    def reload(self) -> None:
        """Read the intent again: it may have changed, and been applied, while a run waited."""

    def read(self, devices: Collection[str], areas: Collection[str]) -> Readback:
        """Collect these devices now, and compare them with the intent."""

    def health(self, nodes: Collection[str]) -> Sequence[Finding]:
        """Every verdict on these nodes, passes included."""

    def in_use(self, nodes: Collection[str]) -> Mapping[str, str]:
        """Why each of these nodes, which no scheduler knows, cannot be taken for idle."""

    def depended_on(self, nodes: Collection[str]) -> Mapping[str, str]:
        """Why each of these nodes, though empty, must not go down now."""

    def reboot(self, boot_ids: Mapping[str, str]) -> None:
        """Reboot each host that is still in the given boot, and wait for it."""


def last_managers(facts: Facts, nodes: Collection[str]) -> dict[str, str]:
    """Those of these nodes that are a subnet's master, while none of the standbys that intent declares is alive."""
    reasons = {}
    for fabric in facts.scope.fabrics:
        master, managers = facts.memo(acting_manager, fabric), facts.memo(manager_hosts, fabric)
        if master is None or master.name not in nodes or len(managers) < 2:
            continue
        standing = {one.guid for one in facts.memo(election, fabric).answers.values() if one.state == STANDBY}
        if not any(manager.guids & standing for manager in managers if manager.name not in nodes):
            why = f"it is the master of {fabric}, and no standby is alive"
            reasons[master.name] = f"{why}: bring one back first, or mark it `state: absent`"
    return reasons


def passing(findings: Iterable[Finding], nodes: Collection[str]) -> list[list[Any]]:
    """For the journal: each check, port and item that passes, with the hostlist of the nodes on which it does."""
    wanted = set(nodes)
    devices: dict[tuple[str, str | None, str | None], list[str]] = {}
    for finding in findings:
        if finding.status is Status.PASS and finding.subject.device in wanted:
            devices.setdefault((finding.check, finding.subject.port, finding.item), []).append(finding.subject.device)
    return [[*key, compress(names)] for key, names in devices.items()]


def regressions(
    healthy: Iterable[Sequence[Any]], findings: Iterable[Finding], nodes: Collection[str]
) -> dict[str, str]:
    """For each of these nodes, a check that it passed and no longer does. A link that is still training counts."""
    passed = {(check, port, item, node) for check, port, item, hostlist in healthy for node in expand(hostlist)}
    whole = {(check, port, node) for check, port, _, node in passed}
    faults: dict[str, str] = {}
    for finding in findings:
        check, port, node = finding.check, finding.subject.port, finding.subject.device
        if node is None or node not in nodes:
            continue
        if finding.status is Status.UNKNOWN:
            worse = (check, port, finding.item, node) in passed or (not finding.item and (check, port, node) in whole)
        else:
            bad = finding.status is Status.FAIL or (finding.status is Status.WARN and check in _LINK_CHECKS)
            worse = bad and (check, port, finding.item, node) in passed
        if worse:
            seen = finding.observed or finding.evidence
            faults.setdefault(node, f"{check} passed{f' on {port}' if port else ''} before the change, and now: {seen}")
    return faults
