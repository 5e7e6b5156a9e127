"""The devices are as intent describes them, by the same rules as in `drift`."""

from __future__ import annotations

from collections.abc import Sequence

import pytest

from fabricops.model.finding import Finding, Status


@pytest.mark.shared_checks
def test_shared_checks(shared_findings: Sequence[Finding]) -> None:
    wrong = [each for each in shared_findings if each.status in (Status.FAIL, Status.UNKNOWN)]
    assert not wrong, "\n".join(f"{f.status} {f.check} {f.subject}: {f.observed or f.evidence}" for f in wrong)
