"""Whatever any check reads may be unreadable. That is never a failure, and never a crash."""

import re

import pytest

from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.lab import injection
from fabricops.lab.drills.blame import JOB
from fabricops.lab.drills.run import healthy_lab
from fabricops.model.evidence import Evidence
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from fabricops.workflows.workspace import Workspace
from tests.support.hosts import with_entry

pytestmark = pytest.mark.slow


def lab_facts(lab, purpose, job=None):
    workspace = Workspace(lab.folder, timeout_s=600)
    scope = workspace.scope(purpose)._replace(job=job)
    baseline = workspace.collect(scope)
    return Facts(workspace.site, scope, workspace.collect(scope), baseline)


def entries_read(facts, check, monkeypatch):
    """Of the entries that differ only in a number or in their device, the first."""
    used, lookup = {}, Evidence._lookup

    def noting(evidence, section, key):
        if evidence.record is facts.snapshot.devices.get(evidence.name) and key in evidence.record.get(section, ()):
            used.setdefault((section, re.sub(r"[0-9a-f]{4}:\S{7}|\d+", "", key)), (evidence.name, section, key))
        return lookup(evidence, section, key)

    with monkeypatch.context() as patch:
        patch.setattr(Evidence, "_lookup", noting)
        failing = failures(facts, facts.snapshot, check)
    return used.values(), failing


def failures(facts, snapshot, check):
    report = judge(Facts(facts.site, facts.scope, snapshot, facts.baseline), checks=[check])
    return {each.key for each in report.findings if each.status == "fail"}


def blamed_for_what_was_unread(facts, monkeypatch):
    wrong = []
    for check in (each for each in built_in_checks() if facts.scope.purpose in each.purposes):
        entries, failing = entries_read(facts, check, monkeypatch)
        for device, section, key in entries:
            denied = with_entry(facts.snapshot.devices[device], section, key, {"error": "Permission denied"})
            if (
                failures(facts, Snapshot(facts.snapshot.time, {**facts.snapshot.devices, device: denied}), check)
                - failing
            ):
                wrong.append((check.id, key))
    return wrong


@pytest.mark.parametrize("purpose", ["drift", "preflight"])
def test_of_a_subnet(subnet, purpose, monkeypatch):
    assert blamed_for_what_was_unread(subnet.facts(purpose), monkeypatch) == []


def test_of_switches(monkeypatch):
    with healthy_lab("roce", "light") as lab:
        every = [lab_facts(lab, purpose) for purpose in ("drift", "preflight")]
    assert [blamed_for_what_was_unread(facts, monkeypatch) for facts in every] == [[], []]


def test_of_hosts_and_their_jobs(mixed_lab, monkeypatch):
    at_rest = lab_facts(mixed_lab, "drift")
    injection.inject(mixed_lab, "fa-healthy-job")
    every = [at_rest, lab_facts(mixed_lab, "preflight", JOB)]
    assert [blamed_for_what_was_unread(facts, monkeypatch) for facts in every] == [[], []]
