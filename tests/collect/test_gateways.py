"""Collection through gateways, with real sshd on every host."""

from collections import Counter

import pytest

from benchmarks.sites import write_site
from fabricops.collect import hosts
from fabricops.engine.scope import select
from fabricops.lab import supervision
from fabricops.model.progress import Progress
from fabricops.workflows.workspace import Workspace
from tests.support.lab import require_level, running_lab

NODES = 200
# Every tenth host is slow, so that each gateway has hosts in hand when one of them dies.
_DAWDLE = {"per_nic": False, "files": [], "commands": [["sh", "-c", "case $(hostname) in *0) sleep 15; esac"]]}


class Saboteur(Progress):
    """Kills a gateway once a quarter of the hosts have answered."""

    def __init__(self, lab):
        self.lab, self.answers, self.said = lab, 0, []

    def advance(self):
        self.answers += 1
        if self.answers == NODES // 4:
            with self.lab.edit_document("damage") as damage:
                damage["dead"]["gw1"] = True
            supervision.sync(self.lab)

    def say(self, text):
        self.said.append(text)


@pytest.mark.slow
@pytest.mark.lab
def test_a_gateway_that_dies_in_mid_run_loses_no_host_and_doubles_none(tmp_path, monkeypatch):
    require_level("full")
    gateways = {"intent/gateways.yml": f'version: 1\ngateways: {{"gw[1-3]": "gpu[00001-{NODES:05}]"}}\n'}
    with running_lab(write_site(tmp_path, NODES, switches=False), files=gateways, ssh=True) as lab:
        workspace, progress, direct = Workspace(lab.folder), Saboteur(lab), []
        monkeypatch.setattr(hosts, "run_commands", lambda jobs, *_: direct.extend(jobs))
        wanted = hosts.readings_by_host(lab.site, select(lab.site))["gpu00001"]
        nics = [each for each in wanted if each[0].endswith(".nics")]
        readings = dict.fromkeys(lab.site.nodes, (*nics, ("fabricops.engine.own_reads", {"reads": [_DAWDLE]})))
        records = hosts.probe_hosts(lab.site, workspace.inventory, readings, 300, progress)
        boot_ids = {name: lab.path(name, "/proc/sys/kernel/random/boot_id").read_text().strip() for name in records}
    assert Counter(said.partition(" failed")[0] for said in progress.said) == {"warning: the gateway gw1": 1}
    assert (progress.answers, direct) == (NODES, [])
    assert {name: record.get("boot_id") for name, record in records.items()} == boot_ids
    assert len(set(boot_ids.values())) == NODES
