"""Slurm's blocks and the labels of Kubernetes nodes."""

import re
import shlex

import pytest

from fabricops.lab.roottree import RELEASE_VARIABLE
from fabricops.model.hostlist import expand
from fabricops.workflows.topology import export
from fabricops.workflows.workspace import Workspace
from tests.support.captures import capture, fat_tree, three_tiers, without
from tests.support.lab import wait_for
from tests.support.sites import EXAMPLES
from tests.support.slurm import slurm_lab

# Its first leaf has a node more than its second, which Slurm would refuse if it were left to choose the size.
UNEVEN = without(fat_tree(pods=3, nodes=4), "gpu005")


def exported(folder, cables, form, nodes=None):
    (folder / "capture").write_text(capture(cables))
    return export(Workspace(folder, nodes=nodes), folder / "capture", None, form)


@pytest.mark.parametrize(
    ("cables", "sizes"),
    [(fat_tree(pods=1), "4"), (UNEVEN, "3,12"), (three_tiers(), "2,4,8"), (three_tiers(leaves=3), "2,16")],
)
def test_a_block_size_is_offered_only_where_blocks_of_it_share_their_switches(tmp_path, cables, sizes):
    assert exported(tmp_path, cables, "slurm-block").splitlines()[-1] == f"BlockSizes={sizes}"


def test_a_subnet_manager_alone_on_its_leaf_does_not_shrink_the_blocks():
    lines = export(Workspace(EXAMPLES / "infiniband"), None, None, "slurm-block").splitlines()
    assert lines[1:] == ["BlockName=leaf01 Nodes=gpu[001-004]", "BlockSizes=4"]


def labels(script):
    rows = [shlex.split(line.partition(" -- ")[2])[:-2] for line in script.splitlines() if line.startswith("kubectl")]
    return {node: [word.partition("=")[2] for word in row[-3:]] for row in rows for node in row[:-3]}


def test_every_node_has_a_label_for_each_level(tmp_path):
    found = labels(exported(tmp_path, three_tiers(), "node-labels"))
    assert [len({each[level] for each in found.values()}) for level in range(3)] == [4, 2, 1]
    assert (len(found), found["gpu0008"]) == (8, ["leaf004", "spine003", "core001"])
    assert labels(exported(tmp_path, three_tiers(), "node-labels", "gpu0008")) == {"gpu0008": found["gpu0008"]}
    assert labels(exported(tmp_path, fat_tree(), "node-labels"))["gpu005"] == ["leaf03", "spine01", "spine01"]


def test_names_that_are_no_label_values_stay_apart(tmp_path):
    cables = [[end.replace("leaf", "_" + "x" * 61) for end in cable] for cable in fat_tree()]
    leaves = {each[0] for each in labels(exported(tmp_path, cables, "node-labels")).values()}
    assert [bool(re.fullmatch(r"[a-z0-9][\w.-]{,61}[a-z0-9]", each)) for each in leaves] == [True, True]


@pytest.mark.slow
@pytest.mark.lab
def test_slurm_24_11_builds_the_blocks(tmp_path, monkeypatch):
    monkeypatch.setenv(RELEASE_VARIABLE, "trixie")
    with slurm_lab(tmp_path / "site", 1, "") as lab:
        assert "24.11" in lab.must("ctl", "sinfo --version")
        settings = lab.must("ctl", "cat /etc/slurm/slurm.conf")
        for cables, sizes in ((UNEVEN, [3, 4, 4, 11]), (three_tiers(), [2, 2, 2, 2, 4, 4, 8])):
            topology = exported(tmp_path, cables, "slurm-block")
            nodes = [name for names in re.findall(r"Nodes=(\S+)", topology) for name in expand(names)]
            added = "".join(f"NodeName={name} NodeAddr=127.0.0.1 Port={20000 + at}\n" for at, name in enumerate(nodes))
            lab.must("ctl", "systemctl stop slurmctld; rm -rf /var/lib/slurm/slurmctld/* /var/log/slurm/slurmctld.log")
            own = re.sub(r"NodeName=.*\n", added, settings, count=1)
            lab.write_file("ctl", "/etc/slurm/slurm.conf", f"TopologyPlugin=topology/block\n{own}")
            lab.write_file("ctl", "/etc/slurm/topology.conf", topology)
            lab.must("ctl", "systemctl start slurmctld")
            said = wait_for("slurmctld", lambda: lab.run("ctl", "scontrol show topology").stdout, 180)
            assert sorted(len(expand(names)) for names in re.findall(r"Nodes=(\S+)", said)) == sizes
            log = lab.must("ctl", "cat /var/log/slurm/slurmctld.log")
            assert not re.findall(r"(?:error|fatal|warning).*(?:topolog|block).*", log, re.I)
