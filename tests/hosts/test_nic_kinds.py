"""Hosts that are not an H100 with ConnectX-7: what `import` drafts of them, and what a pre-flight then says."""

import itertools

import pytest

from fabricops.adopt.drafting import Drafted
from fabricops.adopt.snapshots import survey_snapshot
from fabricops.hosts.nics import survey
from fabricops.intent.site import load_site
from fabricops.lab import injection
from fabricops.model.errors import InputError
from fabricops.model.snapshot import Snapshot
from fabricops.probe.main import probe
from tests.support.cli import fabricops
from tests.support.hosts import having, read_host, read_lab_host, verdicts, with_entry
from tests.support.lab import running_lab
from tests.support.sites import site_from, write_tree
from tests.support.sysfs import Sysfs

FIRST, SECOND = "0000:18:00.0", "0000:18:00.1"
ALARMS = ("fail", "warn", "unknown")
DENIED = {"error": "Permission denied"}


class Host(Sysfs):
    def __init__(self, folder):
        super().__init__(folder / "root")
        self.folder = folder

    def imported(self):
        record = probe({"timeout_s": 60, "readings": [(survey.__name__, {})], "root": str(self.root), "tools": None})
        self.draft = Drafted(survey_snapshot(Snapshot(0, {"node1": record})))
        self.site = load_site(write_tree(self.folder, {f"intent/{k}": v for k, v in self.draft.files.items()}))
        return self.site.nodes["node1"].type

    def record(self):
        """As of a live host, on which a file that is missing counts."""
        return read_host(self.site, "node1", self.root, purpose="preflight") | {"rooted": False}

    def judged(self, record=None, check=""):
        found = verdicts(self.site, {"node1": record or self.record()}, purpose="preflight")
        return [each for each in found if each.check.startswith(check or ("nic.", "link.", "host.bond", "host.dev"))]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_representors_are_no_nics(host):
    host.nic(FIRST, "mlx5_0", "eth0", ports=3)
    for number in range(2):
        host.interface(FIRST, f"eth0_{number}", phys_port_name=f"pf0vf{number}")
    assert (list(host.imported().nics), having(host.judged(), *ALARMS)) == (["mlx5_0"], [])


def test_the_device_that_manages_a_ports_planes_is_no_nic(host):
    host.write(host.device(FIRST, "mlx5_0", layer="InfiniBand") + "/ports/1", rate="800 Gb/sec (4X XDR)")
    host.device(FIRST, "smi0", ports=4, layer="InfiniBand", verbs=False)
    assert (list(host.imported().nics), host.site.fabrics["compute"].rate_gbps) == (["mlx5_0"], 800)
    assert having(host.judged(), *ALARMS) == []


@pytest.mark.parametrize(("device", "driver"), [("bnxt_re_bond0", "bnxt_en"), ("rocep24s0f0", "mlx5_core")])
def test_a_bond_under_any_name_is_whole_or_names_what_it_lost(host, device, driver):
    host.nic(FIRST, device, "eth0", driver=driver)
    host.interface(SECOND, "eth1")
    host.bond("lag", "eth0", "eth1")
    [(_, second)] = host.imported().bonds.values()
    assert having(host.judged(), *ALARMS) == []
    record, member = host.record(), "/sys/class/net/eth1"
    apart = with_entry(record, "files", f"{member}/bonding_slave/ad_aggregator_id", "2")
    assert having(host.judged(apart), *ALARMS) == [("host.bond", "node1")]
    assert (
        having(host.judged(with_entry(apart, "files", "/sys/class/net/lag/bonding/mode", "balance-xor 2")), *ALARMS)
        == []
    )
    down = with_entry(apart, "files", f"{member}/operstate", "down")
    assert having(host.judged(down), *ALARMS) == [("link.state", f"node1:{second}")]


@pytest.mark.parametrize(
    ("files", "platform"),
    [
        ({"class/dmi/id/sys_vendor": "Microsoft Corporation", "class/dmi/id/product_name": "Virtual Machine"}, "vm"),
        ({"class/dmi/id/sys_vendor": "Amazon EC2", "class/dmi/id/product_name": "c7g.metal"}, "bare-metal"),
        (
            {"class/dmi/id/sys_vendor": "Dell Inc.", "devices/system/cpu/modalias": "cpu:type:x86,ven0:feature:,009F"},
            "vm",
        ),
        ({"devices/system/cpu/modalias": "cpu:type:x86,ven0000fam0006mod009F:feature:,0000"}, "bare-metal"),
    ],
)
def test_import_sees_virtual_machines(host, files, platform):
    host.device(FIRST, "mlx5_ib0", layer="InfiniBand")
    host.write("/sys", **files)
    assert host.imported().platform == platform


def test_a_roce_ports_rate_is_its_interfaces(host):
    host.nic(FIRST, "mlx5_0", "eth0")
    host.write("/sys/class/infiniband/mlx5_0/ports/1", rate="40 Gb/sec (4X QDR)")
    host.imported()
    assert (host.site.fabrics["compute"].rate_gbps, having(host.judged(), *ALARMS)) == (400, [])
    host.write("/sys/class/net/eth0", speed=200000)
    assert [each.observed for each in host.judged(check="link.rate")] == ["200 Gb/s"]


def test_iwarp_is_not_taken_for_roce(host):
    host.nic(FIRST, "irdma0", "eth0", driver="ice", node_type="1: CA")
    assert (list(host.imported().nics), having(host.judged(), *ALARMS)) == (["irdma0"], [])
    host.write("/sys/class/infiniband/irdma0", node_type="4: RNIC")
    assert [(each.status, each.observed) for each in host.judged(check="link.layer")] == [("fail", "iWARP")]
    with pytest.raises(InputError, match="speaks iWARP"):
        host.imported()


def test_efa_gets_the_checks_of_hosts_and_skips_the_rest_by_name(host):
    host.device(FIRST, "rdmap24s0", driver="efa", layer="Unknown", node_guid="0000:0000:0000:0000", fw_ver="0.0.0.0")
    assert (host.imported().firmware, host.site.fabrics["compute"].kind) == (None, "efa")
    assert having(host.judged(), *ALARMS) == []
    assert "cabling" in {each.item for each in host.judged(check="link.layer") if each.status == "skipped"}
    fabrics = host.folder / "intent/fabrics.yml"
    fabrics.write_text(fabrics.read_text().replace("efa", "infiniband"))
    host.site = load_site(host.folder)
    assert ["`kind: efa`" in each.fix for each in host.judged() if each.status in ALARMS] == [True]


def test_omni_path_needs_its_own_device_node(host):
    host.device(FIRST, "hfi1_0", driver="hfi1", layer="InfiniBand")
    host.imported()
    assert (host.site.fabrics["compute"].kind, host.site.identities) == ("omni-path", {})
    assert having(host.judged(), *ALARMS) == [("host.devices", "node1")]
    host.write("/dev", hfi1_0="")
    assert having(host.judged(), *ALARMS) == []


def test_a_fabric_of_which_only_hosts_are_checked_has_no_switches(tmp_path):
    with pytest.raises(InputError, match="switches: is not checked on `kind: efa`"):
        site_from(tmp_path, "fabrics: {compute: {kind: efa, switches: {leaf1: {role: leaf, ports: 4}}}}\n")


def test_the_device_nodes_of_infiniband(host):
    host.device(FIRST, "mlx5_0", layer="InfiniBand")
    host.imported()
    record = host.record()
    old = record | {"listings": {k: v for k, v in record["listings"].items() if k != "/dev/infiniband"}}
    records = [
        record,
        *(with_entry(record, "listings", "/dev/infiniband", each) for each in (["rdma_cm"], DENIED)),
        old,
    ]
    found = itertools.chain(*(host.judged(each, "host.devices") for each in records))
    assert [each.status for each in found] == ["pass", "warn", "unknown", "skipped"]


@pytest.fixture(scope="module")
def lab():
    with running_lab("vendors") as lab:
        yield lab


@pytest.mark.slow
@pytest.mark.parametrize(
    ("node", "faults"),
    [
        ("h100-1", {"rail-port-down": "link.state"}),
        ("thor1", {"rail-port-down": "link.state", "nic-pfc-off": "roce.qos"}),
        ("pollara1", {"rail-port-down": "link.state", "nic-pfc-off": "roce.qos"}),
        ("vm1", {"rail-port-down": "link.state"}),
    ],
)
def test_each_example_imports_to_a_clean_preflight_that_names_a_broken_part_alone(lab, node, faults, tmp_path):
    drafted = fabricops("import", "--site", tmp_path, "-i", lab.folder / "hosts.yml", "--nodes", node)
    assert (drafted.status, "leaves it out" in " ".join(drafted.stdout.split())) == (0, node == "thor1")
    site = load_site(tmp_path)
    [name] = (nic.name for nic in site.nodes[node].type.nics.values() if nic.rail == 1)

    def alarms():
        record = read_host(site, node, lab.machine(node).root, lab.machine(node).tools, purpose="preflight")
        return having(verdicts(site, {node: record}, purpose="preflight"), *ALARMS)

    assert alarms() == []
    for fault, check in faults.items():
        injection.inject(lab, fault, f"{node}:rail1")
        found = alarms()
        injection.heal(lab)
        assert found == [(check, f"{node}:{name}")]


@pytest.mark.parametrize(("node", "counter"), [("thor1", "to_retransmits"), ("pollara1", "req_rx_pkt_seq_err")])
def test_each_vendors_own_counters_and_firmware_are_judged(lab, node, counter):
    record = read_lab_host(lab, node)
    [path, *_] = (path for path in record["files"] if path.endswith(f"/{counter}"))
    later = with_entry(record, "files", path, "9000000") | {"time": record["time"] + 3600}
    later = with_entry(later, "files", path.partition("/ports")[0] + "/fw_ver", "1.110.0-a-9")
    found = verdicts(lab.site, {node: later}, baseline={node: record})
    assert having(found, *ALARMS) == [("firmware.version", f"{node}:rail0"), ("link.retries", f"{node}:rail0")]
    assert ["NVIDIA's cards only" in each.fix for each in found if each.status == "fail"] == [True]
