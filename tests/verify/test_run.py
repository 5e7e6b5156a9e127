"""The suite in real pytest, on hosts that are folders or this machine."""

import pytest

from fabricops.model.finding import Status
from fabricops.model.inventory import Connection, Inventory
from fabricops.model.scope import Scope
from fabricops.model.sections.nodes import Nic, Node, NodeType
from fabricops.model.site import Fabric, Site
from fabricops.verify.run import run_suite
from tests.support.sites import write_tree

OWN = """
import pytest
pytestmark = pytest.mark.area("own")

def test_shell(host, node):
    assert host.check_output("echo %s", node.name + " $HOME") == node.name + " $HOME"

@pytest.mark.applies(lambda site, node: node.name == "here")
def test_wrong(host):
    assert host.file("/no/such/file").exists

@pytest.mark.applies(lambda site, node: node.name == "here")
def test_hangs(host):
    host.run("sleep 600")

def test_crashes():
    raise KeyError("oops")
"""


BONDED = {"eth0": "0000:18:00.0", "eth1": "0000:18:00.1"}
ONE_RAIL = NodeType("gpu", {"rail0": Nic("rail0", "compute", device="mlx5_0")})


def verdicts(folder, connections, kind=ONE_RAIL, **options):
    nodes = {connection.name: Node(connection.name, kind) for connection in connections}
    site = Site(str(folder), "", {"compute": Fabric("compute", "infiniband", 200)}, {"gpu": kind}, nodes)
    inventory = Inventory(str(folder), (), {connection.name: connection for connection in connections})
    shared, tests = run_suite(site, inventory, Scope(tuple(nodes), (), ("compute",)), **options)
    findings = [*shared, *tests]
    assert len({finding.key for finding in findings}) == len(findings)
    return {(finding.check, str(finding.subject)): finding for finding in findings}


def folder_host(folder, name, state="4: ACTIVE", rate="200 Gb/sec (4X HDR)", device="mlx5_0"):
    port = folder / name / f"sys/class/infiniband/{device}/ports/1"
    port.mkdir(parents=True)
    (port / "state").write_text(state + "\n")
    (port / "rate").write_text(rate + "\n")
    return Connection(name, name, root=str(folder / name))


def test_each_nic_fault_has_one_finding(tmp_path):
    found = verdicts(
        tmp_path,
        [
            folder_host(tmp_path, "good"),
            folder_host(tmp_path, "down", state="1: DOWN", rate="10 Gb/sec (4X SDR)"),
            folder_host(tmp_path, "slow", rate="100 Gb/sec (2X HDR)"),
            folder_host(tmp_path, "gone", device="mlx5_7"),
            folder_host(tmp_path, "garbled", rate="200 Gb"),
        ],
    )
    assert {key: f.status for key, f in found.items() if f.status not in (Status.PASS, Status.SKIPPED)} == {
        ("link.state", "down:rail0"): Status.FAIL,
        ("link.rate", "slow:rail0"): Status.FAIL,
        ("nic.present", "gone:rail0"): Status.FAIL,
        ("link.rate", "garbled:rail0"): Status.UNKNOWN,
    }
    assert found["link.rate", "slow:rail0"].observed == "100 Gb/s"
    assert found["link.rate", "good:rail0"].status is Status.PASS


def bonded_host(folder, name, second_state="up", second_speed=100_000):
    """A card's two ports of 100 Gb/s in a bond, whose RDMA device shows the rate of the first."""
    connection = folder_host(folder, name, rate="100 Gb/sec (2X HDR)", device="mlx5_bond_0")
    files = {f"sys/bus/pci/devices/{pci}/infiniband/mlx5_bond_0/ibdev": "" for pci in BONDED.values()}
    for member, state, speed in (("eth0", "up", 100_000), ("eth1", second_state, second_speed)):
        files[f"sys/bus/pci/devices/{BONDED[member]}/net/{member}/dev_port"] = "0\n"
        shown = {"operstate": state, "speed": speed, "master/speed": 100_000 + second_speed * (second_state == "up")}
        files |= {f"sys/class/net/{member}/{key}": f"{value}\n" for key, value in shown.items()}
    write_tree(folder / name, files)
    return connection


@pytest.mark.parametrize(
    ("nics", "bonds", "failures"),
    [
        (
            [Nic(name, "compute", pci=pci, rate_gbps=100) for name, pci in BONDED.items()],
            {"bond0": tuple(BONDED)},
            {("link.state", "down:eth1"), ("link.rate", "slow:eth1")},
        ),
        ([Nic("bond0", "compute", pci=BONDED["eth0"])], {}, {("link.rate", "down:bond0"), ("link.rate", "slow:bond0")}),
    ],
    ids=["members", "whole"],
)
def test_a_bond_is_judged_by_its_interfaces(tmp_path, nics, bonds, failures):
    hosts = [bonded_host(tmp_path, "good"), bonded_host(tmp_path, "down", "down", -1)]
    hosts.append(bonded_host(tmp_path, "slow", second_speed=25_000))
    found = verdicts(tmp_path, hosts, NodeType("gpu", {nic.name: nic for nic in nics}, bonds=bonds))
    raised = {key: each.status for key, each in found.items() if each.status not in (Status.PASS, Status.SKIPPED)}
    assert raised == dict.fromkeys(failures, Status.FAIL)


@pytest.mark.slow
def test_a_sites_own_tests_and_what_is_no_failure(tmp_path):
    (tmp_path / "checks").mkdir()
    (tmp_path / "checks/test_own.py").write_text(OWN)
    (tmp_path / "checks/test_broken.py").write_text("def (")
    cut_off = Connection("cut", "127.0.0.1", ssh_args=("-F", "/dev/null", "-o", "ProxyCommand=false"))
    hosts = [Connection("here", "here", local=True), cut_off, folder_host(tmp_path, "bundle")]
    found = verdicts(tmp_path, hosts, only=["own"], timeout_s=4, shared=False)
    assert {key: finding.status for key, finding in found.items()} == {
        ("site.own.shell", "here"): Status.PASS,
        ("site.own.shell", "cut"): Status.UNKNOWN,
        ("site.own.shell", "bundle"): Status.SKIPPED,
        ("site.own.wrong", "here"): Status.FAIL,
        ("site.own.hangs", "here"): Status.UNKNOWN,
        ("site.own.crashes", "site"): Status.UNKNOWN,
        ("site.broken", "site"): Status.UNKNOWN,
    }
    assert "SyntaxError" in found["site.broken", "site"].evidence
