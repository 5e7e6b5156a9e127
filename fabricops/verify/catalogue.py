"""The checks that `verify` shares with `drift`, judged on what testinfra reads from the live hosts."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from fabricops.collect.script import probe_script
from fabricops.collect.snapshot import collect
from fabricops.collect.ssh import python_argv
from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.model.check import Check
from fabricops.model.evidence import Output, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Status
from fabricops.model.scope import DRIFT
from fabricops.verify.request import Request

if TYPE_CHECKING:
    from testinfra.host import Host

_HOSTS_AT_ONCE = 32
# Checks that no area of `apply` mends, with the area whose work they confirm.
_ALSO = {
    "nic.present": None,
    "link.state": None,
    "link.rate": None,
    "sm.master": "subnet-manager",
    "partition.keys": "subnet-manager",
}


def shared_checks(only: Collection[str] = ()) -> list[Check]:
    """Those of every area, or of these areas."""
    return [
        check
        for check in built_in_checks()
        if check.id == "device.reachable"
        or ((check.area or check.id in _ALSO) and (not only or (check.area or _ALSO[check.id]) in only))
    ]


def spoken_for(findings: Iterable[Finding]) -> set[str]:
    """The shared checks of every area in which one of these findings was raised. It may have others folded into it."""
    areas = {check.id: check.area or _ALSO.get(check.id) for check in shared_checks()}
    raised = {areas[each.check] for each in findings if each.status not in (Status.PASS, Status.SKIPPED)}
    return {check for check, area in areas.items() if area and area in raised}


def live_findings(request: Request, host_named: Callable[[str], Host]) -> Sequence[Finding]:
    """Read the request's whole scope now, and judge it as `drift` would, waivers and passes included."""
    connections = request.inventory.connections

    def ask(name: str, wanted: Mapping[str, Any]) -> Output:
        try:
            result = host_named(name).run(
                shlex.join(python_argv(connections[name])), stdin=probe_script(wanted).decode()
            )
        except Unreadable as error:
            return Output(1, "", str(error))
        return Output(result.rc, result.stdout, result.stderr)

    def through_testinfra(requests: Mapping[str, Mapping[str, Any]], done: Callable[[str, Output], None]) -> None:
        names = [name for name in requests if not connections[name].root]
        with ThreadPoolExecutor(_HOSTS_AT_ONCE) as pool:
            for name, output in zip(names, pool.map(lambda name: ask(name, requests[name]), names), strict=True):
                done(name, output)

    scope = request.scope._replace(purpose=DRIFT)
    snapshot = collect(request.site, request.inventory, scope, request.timeout_s, through=through_testinfra)
    return judge(Facts(request.site, scope, snapshot), keep_all=True, checks=shared_checks(request.only)).findings
