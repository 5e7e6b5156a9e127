"""Judging one host's folder or record, and the healthy lab in which hosts' faults are tried."""

import copy
import subprocess

import pytest

from fabricops.collect.hosts import readings_by_host
from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from fabricops.probe.main import probe
from tests.support.lab import running_lab
from tests.support.tools import require, unavailable


@pytest.fixture(scope="module")
def mixed_lab():
    with running_lab("mixed") as lab:
        yield lab


def scope_of(site, hosts, purpose="drift", job=None):
    return select(site, purpose, nodes=list(hosts), local=True)._replace(job=job)


def read_host(site, host, root=None, tools=None, *, purpose="drift", job=None, timeout_s=120):
    """A host's record, from the real probe run in this process."""
    readings = readings_by_host(site, scope_of(site, [host], purpose, job))[host]
    where = {"root": root and str(root), "tools": tools and str(tools)}
    return probe({"timeout_s": timeout_s, "readings": readings, **where})


def read_lab_host(lab, host, **options):
    return read_host(lab.site, host, lab.machine(host).root, lab.machine(host).tools, **options)


def verdicts(site, records, *, baseline=None, purpose="drift", job=None, pods=(), checks=None):
    """Every finding, passes and skips too."""
    earlier = Snapshot(0, baseline) if baseline else None
    facts = Facts(site, scope_of(site, records, purpose, job)._replace(pods=pods), Snapshot(0, records), earlier)
    return judge(facts, keep_all=True, checks=checks).findings


def having(findings, *statuses):
    return sorted((each.check, str(each.subject)) for each in findings if each.status in statuses)


def with_entry(record, section, key, value):
    return {**record, section: {**record[section], key: copy.deepcopy(value)}}


def in_own_network(argv, stdin=""):
    """The output of a command that runs in a new and empty network namespace."""
    unshare = [require("unshare"), "--user", "--map-root-user", "--net"]
    for prefix in (unshare[:1] + unshare[3:], unshare):
        if subprocess.run([*prefix, "true"], capture_output=True, timeout=60).returncode == 0:
            done = subprocess.run([*prefix, *argv], input=stdin, capture_output=True, text=True, timeout=300)
            assert done.returncode == 0, done.stderr
            return done.stdout
    return unavailable("network namespaces cannot be made")
