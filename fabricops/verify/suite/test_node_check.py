"""The on-node checker runs, and what carries its verdicts to Slurm is active."""

from __future__ import annotations

import pytest
from testinfra.host import Host

from fabricops.model.sections.nodes import Node
from fabricops.model.site import Site
from fabricops.node_check.build import checked_nodes
from fabricops.node_check.reads import CHECKER, LINKS, REPORT_UNIT
from fabricops.verify.verdicts import confirm

_FIX = "run `fabricops apply --only node-check`"
_CHECKED: dict[str, set[str]] = {}


def _is_checked(site: Site, node: Node) -> bool:
    if site.digest not in _CHECKED:
        _CHECKED[site.digest] = set(checked_nodes(site))
    return site.rollout.installs_checker and node.name in _CHECKED[site.digest]


pytestmark = [pytest.mark.area("node-check"), pytest.mark.applies.with_args(_is_checked)]


def test_gives_a_verdict(host: Host) -> None:
    result = host.run("%s nagios --state-dir /dev/null", CHECKER)
    said = (result.stdout or result.stderr).partition("\n")[0]
    ran = said.partition(":")[0] in ("OK", "WARNING", "CRITICAL", "UNKNOWN") and "could not run" not in said
    confirm("a verdict", "a verdict" if ran else said, _FIX)


def test_slurm_can_run_it(host: Host) -> None:
    confirm([], [path for path in LINKS if host.run("test -x %s", path).rc], _FIX)


@pytest.mark.applies.with_args(lambda site, node: site.rollout.scheduler == "slurm")
def test_reports_to_slurm(host: Host) -> None:
    confirm("active", host.run("systemctl is-active %s", REPORT_UNIT).stdout.strip(), _FIX)
