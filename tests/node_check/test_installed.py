"""An upgrade of fabricops fails no node's checker; only a change of what it expects does."""

import io
import json
import zipfile

import pytest

from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.engine.scope import select
from fabricops.intent.site import load_site
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from fabricops.node_check import reads
from fabricops.node_check.build import Expectations, program
from fabricops.node_check.checks import node_check_installed
from fabricops.probe.recorder import Recorder
from tests.support.sites import write_tree

INTENT = """version: 1
fabrics: {compute: {kind: infiniband, rate_gbps: 200}}
node_types: {gpu: {nics: {rail0: {device: mlx5_0, fabric: compute, rail: 0}}}}
nodes: {n1: {type: gpu}}
rollout: {node_check: {}}
"""


def another_program():
    archive = io.BytesIO(program())
    with zipfile.ZipFile(archive, "a") as files:
        files.writestr("more.py", "")
    return archive.getvalue()


def of_another_release(line):
    """Its modules have other names, and its NICs lack a field and have one of their own."""
    older = json.loads(line.replace('"sections.', '"').replace('"vfs":null', '"gone":1'))
    assert older["shared"] != json.loads(line)["shared"]
    return json.dumps(older | {"reads": ["fabricops.hosts.reads.nics"]})


@pytest.fixture
def verdicts(tmp_path):
    site = load_site(write_tree(tmp_path / "site", {"intent/site.yml": INTENT}))

    def judged(change, code, edit=lambda record: None, site=site):
        checker = tmp_path / "root" / reads.CHECKER[1:]
        checker.parent.mkdir(parents=True)
        checker.write_bytes(f"#!python\n{change(Expectations(site).of('n1'))}\n".encode() + code)
        for link in (tmp_path / "root" / path[1:] for path in reads.LINKS):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(checker)
        host = Recorder("n1", 10, str(tmp_path / "root"))
        reads.read(host, True)
        edit(host.record)
        facts = Facts(site, select(site), Snapshot(0, {"n1": host.record}))
        raised = {each.item: each.status.value for each in judge(facts, checks=[node_check_installed]).findings}
        return raised, [each.setting for each in plan(facts, only=["node-check"]).changes]

    return judged


def test_this_releases_checker_passes(verdicts):
    assert verdicts(str, program()) == ({}, [])


@pytest.mark.parametrize(
    ("old", "new", "host_name", "current"),
    [
        ("n1:", '"n[1-9]":', "n1.example", True),
        ("200", "100", "n1", False),
        ("n1:", "n2:", "n1", False),
        ("", "", "localhost", False),
    ],
)
def test_a_whole_sites_checker_is_judged_by_what_it_expects_of_this_host(
    verdicts, tmp_path, old, new, host_name, current
):
    earlier = load_site(write_tree(tmp_path / "earlier", {"intent/site.yml": INTENT.replace(old, new)}))
    write_tree(tmp_path / "root", {"proc/sys/kernel/hostname": host_name})
    raised, _ = verdicts(lambda _: Expectations(earlier).site_wide(), program())
    assert raised == ({} if current else {"expectations": "fail"})


def test_a_node_that_is_not_checked_may_share_the_image_of_those_that_are(verdicts, tmp_path):
    intent = INTENT.replace("n1:", '"n[1-2]":').replace("node_check: {}", "node_check: {nodes: n2}")
    site = load_site(write_tree(tmp_path / "shared", {"intent/site.yml": intent}))
    write_tree(tmp_path / "root", {"proc/sys/kernel/hostname": "n1"})
    raised, changes = verdicts(lambda _: Expectations(site).site_wide(), program(), site=site)
    assert ("fail" in raised.values(), changes) == (False, [])


def test_another_releases_checker_warns_and_is_renewed(verdicts):
    assert verdicts(of_another_release, another_program()) == ({"program": "warn"}, ["program"])


@pytest.mark.parametrize("change", [lambda line: line.replace("200", "100"), lambda line: line[:-9]])
def test_changed_or_damaged_expectations_fail(verdicts, change):
    raised, _ = verdicts(lambda line: change(of_another_release(line)), another_program())
    assert raised == {"expectations": "fail", "program": "warn"}


def test_a_damaged_program_fails(verdicts):
    assert verdicts(str, program()[:-500]) == ({"program": "fail"}, ["program"])


def test_a_snapshot_with_digests_alone_only_warns(verdicts):
    raised, _ = verdicts(of_another_release, another_program(), lambda record: record["notes"].pop(reads.EXPECTATIONS))
    assert raised == {"program": "warn"}


def test_a_checker_that_cannot_be_read_is_unknown(verdicts):
    denied = {reads.CHECKER: {"error": "Permission denied"}}
    assert verdicts(str, program(), lambda record: record["notes"].update(denied)) == ({None: "unknown"}, [])
