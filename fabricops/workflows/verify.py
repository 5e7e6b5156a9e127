"""`verify`."""

from __future__ import annotations

import time
from collections.abc import Sequence

from fabricops.engine.catalogue import settings_of
from fabricops.engine.causes import SEVERITY, Raised
from fabricops.engine.coverage import not_checked
from fabricops.engine.waivers import apply_waivers
from fabricops.model.check import Check
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Report, Status, Subject
from fabricops.model.inventory import Inventory
from fabricops.model.scope import Scope
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.verify.catalogue import spoken_for
from fabricops.verify.run import run_suite

_QUIET = (Status.PASS, Status.SKIPPED)


def verify(
    site: Site, inventory: Inventory, scope: Scope, only: Sequence[str], timeout_s: float, *, shared: bool = True
) -> Report:
    """Run the suite and the site's own tests. Waivers apply, and checks that are switched off stay off."""
    now = time.time()
    verdicts = run_suite(site, inventory, scope, only, timeout_s, shared=shared)
    checks = (Check(name, lambda facts: (), lambda: None, ()) for name in {each.check for each in verdicts.tests})
    # A test under a check's id is a second opinion on a pass. Where the checks have spoken up, their word stands.
    left_out = {check.id for check in checks if settings_of(site, check) is None}
    left_out |= spoken_for(verdicts.shared)
    unique: dict[tuple[str, str, str], Finding] = {}
    for finding in sorted(map(_unreached, verdicts.tests), key=lambda finding: -SEVERITY[finding.status]):
        if finding.check not in left_out:
            unique.setdefault(finding.key, finding)
    raised = [Raised(finding, False, None) for finding in unique.values() if finding.status not in _QUIET]
    facts = Facts(site, scope, Snapshot(now, {}))
    waived = apply_waivers(facts, raised)
    findings = {each.key: each for each in (*unique.values(), *verdicts.shared, *waived)}
    report = Report.of(sorted(findings.values(), key=lambda finding: -SEVERITY[finding.status]), now)
    judged = {each.check for each in report.findings if each.status not in (Status.SKIPPED, Status.UNKNOWN)}
    return report._replace(not_checked=not_checked(facts, judged))


def _unreached(finding: Finding) -> Finding:
    """A host that cannot be reached is one finding, not one for each test."""
    device = finding.subject.device
    if finding.status is Status.UNKNOWN and (finding.evidence or "").startswith(f"{device} cannot be reached"):
        return finding._replace(check="device.reachable", subject=Subject(device=device), item=None)
    return finding
