"""Every check has a passing, a failing and an unreadable case somewhere in the tests.

`make test-all` notes the verdicts that the other tests draw from each check, and runs this file last.
"""

import os

import pytest

from fabricops.engine.catalogue import built_in_checks
from tests.support.watching import FOLDER

pytestmark = pytest.mark.last

CASES = {"passing": {"pass"}, "failing": {"fail", "warn"}, "unreadable": {"unknown", "unreadable"}}
# Verdicts that a check cannot give.
NEVER = {
    # These speak only of what is wrong, and prove nothing by holding.
    "passing": {"device.reachable", "device.unique", "nic.guid", "nic.name", "switch.alive", "waiver.expired"}
    | {"traffic.frame-size", "traffic.idle", "traffic.ready"},
    # These say what could not be read or tested, which is never a failure.
    "failing": {"device.reachable", "job.ranks", "subnet.counters", "subnet.readable", "traffic.idle"},
    # These read nothing of their own: they judge intent, or figures that a traffic test has already measured.
    "unreadable": {"device.unique", "partition.shared", "waiver.expired"}
    | {f"traffic.{name}" for name in ("bandwidth", "frame-size", "latency", "line-rate", "mtu", "scaling", "soak")},
}


@pytest.mark.parametrize("case", CASES)
def test_every_check_has_this_case(case):
    if not FOLDER:
        pytest.skip("it judges a whole run of `make test-all`")
    seen = {check for check, status in map(str.split, os.listdir(FOLDER)) if status in CASES[case]}
    assert sorted({check.id for check in built_in_checks()} - seen - NEVER[case]) == []
