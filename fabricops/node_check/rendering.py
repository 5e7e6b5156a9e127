"""What `render` writes for the role `node_check`, and the checker that serves every node."""

from __future__ import annotations

from typing import Any

from fabricops.model.site import Site
from fabricops.node_check.build import Expectations, program, site_checker

PROGRAM = "node-check/program.zip"
SITE_CHECKER = "node-check/fabricops-check"


def files(site: Site) -> dict[str, bytes]:
    return {PROGRAM: program(), SITE_CHECKER: site_checker(site)} if site.rollout.installs_checker else {}


def variables(site: Site) -> dict[str, dict[str, Any]]:
    expectations = Expectations(site)
    hosts = sorted({*expectations.nodes, *filter(None, [expectations.controller])})
    return {host: expectations.role_variables(host) for host in hosts if site.rollout.installs_checker}
