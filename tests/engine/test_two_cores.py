"""Judging the hosts in a child process gives the report of the plain path."""

import os
import signal

import pytest

from fabricops.engine.judge import judge
from fabricops.system.forking import in_child


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)


@pytest.mark.parametrize("purpose", ["drift", "preflight"])
def test_a_partly_broken_site_gets_the_same_report(subnet, purpose):
    subnet.port_file("gpu002:rail1", "state", "1: DOWN")
    subnet.port_file("gpu003:rail0", "rate", "100 Gb/sec (4X EDR)")
    subnet.records["gpu004"] = {"error": "no answer"}
    plain, split = (judge(subnet.facts(purpose), two_cores=which) for which in (False, True))
    assert {"link.state", "link.rate", "device.reachable"} <= {each.check for each in plain.findings}
    assert split == plain


def test_the_work_is_done_in_the_child():
    with in_child(os.getpid) as result:
        assert result() != os.getpid()


def test_the_work_of_a_child_that_is_killed_is_done_here():
    parent = os.getpid()
    with in_child(lambda: os.getpid() if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)) as result:
        assert result() == parent
