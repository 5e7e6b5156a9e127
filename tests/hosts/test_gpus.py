"""GPUs and their way to the NICs, on H100, B200, GB300, MI300X and GB10."""

import json

import pytest

from fabricops.hosts.gpus import reads as gpu_reads
from fabricops.hosts.pcie import reads as pcie_reads
from fabricops.hosts.pcie.tree import ACCELERATORS
from fabricops.lab import injection
from fabricops.lab.machine.state import add_pci, pci_chain
from fabricops.model.errors import IntentError
from fabricops.node_check.build import Expectations
from fabricops.node_check.main import main
from tests.support.cli import fabricops
from tests.support.hosts import with_entry
from tests.support.lab import faulted
from tests.support.servers import NODE, Server, rails, raised

CHECKS = "gpu. pcie.link host.acs host.iommu"
XDR = {"compute": {"kind": "infiniband", "rate_gbps": 800}}
DEVICES = "/sys/bus/pci/devices"


def server(folder, model="h100", **more):
    usual = {"gpus": 2, "gpudirect": "dmabuf", "fabrics": XDR if model == "gb300" else None}
    return Server(folder, lab_model=model, **usual | more)


def only(findings):
    [finding] = [each for each in findings if each.status not in ("pass", "skipped")]
    return finding


@pytest.mark.parametrize(
    ("model", "passing"),
    [("b200", "gpu.fabric-manager"), ("gb300", "host.acs"), ("mi300x-broadcom", "gpu.direct")],
)
def test_a_healthy_server(tmp_path, model, passing):
    roce = {"fabrics": {"compute": {"kind": "roce", "rate_gbps": 400}}} if "mi300x" in model else {}
    findings = server(tmp_path, model, **roce).judged(CHECKS)
    assert raised(findings) == []
    assert {passing, "gpu.pcie", "gpu.affinity"} <= {each.check for each in findings if each.status == "pass"}


@pytest.mark.parametrize(
    ("platform", "gpu", "functions", "verdict"),
    [
        ("bare-metal", 0x2901, False, ["fail gpu.fabric-manager"]),  # as for a user who may not read product data
        ("bare-metal", 0x2FFF, True, ["fail gpu.fabric-manager"]),
        ("vm", 0x2901, True, ["fail gpu.fabric-manager"]),
        ("vm", 0x2901, False, []),  # its host runs the fabric manager
    ],
)
def test_a_dead_fabric_manager_without_nvswitches_on_the_bus(tmp_path, platform, gpu, functions, verdict):
    host = server(tmp_path, "b200", platform=platform)
    host.state["fabric_manager_runs"] = False
    host.state["nvswitch_functions"] *= functions
    for address in host.state["gpus"]:
        host.state["pci"][address]["device"] = gpu
    assert raised(host.judged(CHECKS)) == verdict


def test_processes_that_cannot_be_listed_leave_the_fabric_manager_unknown(tmp_path):
    host = server(tmp_path, "b200")
    record = with_entry(host.read(), "notes", gpu_reads.FABRIC_MANAGER, {"error": "Permission denied"})
    assert raised(host.judged(CHECKS, record)) == ["unknown gpu.fabric-manager"]


@pytest.mark.parametrize(
    ("step", "acs", "verdict", "flag"),
    [(0, 0x1D, "fail", "SrcValid+"), (2, 0x1D, "fail", "CmpltRedir+"), (2, 0x11, "warn", "ReqRedir-")],
)
def test_each_port_of_a_data_direct_path_has_its_own_acs(tmp_path, step, acs, verdict, flag):
    host = server(tmp_path, "gb300")
    port = pci_chain(host.state, host.state["gpus"][1])[step]
    host.state["pci"][port]["acs"] = acs
    finding = only(host.judged(CHECKS))
    assert (finding.status, finding.check, finding.evidence) == (verdict, "host.acs", f"{port} {flag}")
    assert "rdma_topo" in finding.fix


def test_acs_that_was_mended_after_the_boot_leaves_the_iommu_groups_apart(tmp_path):
    host = server(tmp_path, "gb300")
    del host.state["pci"][host.state["gpus"][0]]["iommu_group"]
    finding = only(host.judged(CHECKS))
    assert (finding.status, finding.observed) == ("fail", f"closes the direct path to {host.state['gpus'][0]}")


def test_data_direct_needs_no_room_on_the_nics_own_link_and_a_function_for_each_gpu(tmp_path):
    host = server(tmp_path, "gb300")
    del host.function("rail0")["best"]
    host.state["pci"]["0081:03:00.0"]["present"] = False
    finding = only(host.judged(CHECKS))
    assert (finding.check, finding.observed) == ("gpu.affinity", f"none for {host.state['gpus'][1]}")


@pytest.mark.parametrize(
    ("model", "step", "link", "verdict"),
    [
        ("gb300", -3, {"width": 2}, ["fail gpu.pcie"]),
        ("gb300", 1, {"width": 8}, ["fail gpu.pcie"]),
        ("gb300", -3, {"speed": 16}, ["warn gpu.pcie"]),
        ("gb300", -1, {"speed": 2.5}, []),
        ("mi300x-broadcom", -3, {"speed": 2.5}, []),
        ("mi300x-broadcom", -3, {"width": 8}, ["fail gpu.pcie"]),
        ("h100", 1, {"width": 8}, ["fail pcie.link"]),  # the link that it shares with its NIC is one finding
    ],
)
def test_every_link_on_a_gpus_path(tmp_path, model, step, link, verdict):
    host = server(tmp_path, model)
    host.state["pci"][pci_chain(host.state, host.state["gpus"][0])[step]]["link"] = link
    assert raised(host.judged(CHECKS)) == verdict


@pytest.mark.parametrize(
    ("port", "verdict"),
    [({"current_link_width": "0"}, []), ({"max_link_width": "0"}, []), ({}, ["fail gpu.pcie"])],
)
def test_the_placeholder_link_of_a_gpu_on_nvlink_c2c(tmp_path, port, verdict):
    host = server(tmp_path, gpus=1, gpudirect="none")
    root = add_pci(host.state, "000f:00:00.0", None, (0x10DE, 0x22D1, 0x060400), "pcieport")
    host.state["pci"][host.state["gpus"][0]].update(parent=root, link={"width": 1, "speed": 2.5})
    host.files = {f"{DEVICES}/{root}/{name}": value for name, value in port.items()}
    assert raised(host.judged(CHECKS)) == verdict


@pytest.mark.parametrize("more", [{}, {"platform": "vm"}, {"model": "mi300x-broadcom"}])
def test_a_gpu_that_fell_off_the_bus_is_one_failure_unless_it_sleeps(tmp_path, more):
    host = server(tmp_path, **more)
    gpu = host.state["gpus"][1]
    host.state["pci"][gpu]["silent"] = True
    finding = only(host.judged(CHECKS))
    assert (finding.status, finding.check, finding.observed) == ("fail", "gpu.present", f"{gpu} fell off the bus")
    host.files = {f"{DEVICES}/{gpu}/power/runtime_status": "suspended"}
    assert raised(host.judged(CHECKS)) == []


def test_the_prolog_turns_a_job_away_from_a_lost_gpu_that_intent_does_not_count(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fabricops.node_check.main._give_up_after", lambda *_: None)
    host = server(tmp_path / "built")
    host.state["pci"][host.state["gpus"][0]]["silent"] = True
    host.read()
    bare = Server(tmp_path / "bare").site
    expectations = Expectations(bare)
    expectations.nodes = {NODE}
    header = json.dumps(json.loads(expectations.of(NODE)) | {"deadline_s": 600}).encode()
    assert main(["prolog", "--root", str(host.machine.root), "--state-dir", str(tmp_path / "state")], header) == 1
    assert "fell off the bus (gpu.present)" in capsys.readouterr().out


def test_a_nic_that_fell_off_the_bus(tmp_path):
    host = server(tmp_path)
    host.function("rail1")["silent"] = True
    finding = only(host.judged(CHECKS))
    assert (finding.status, finding.check, str(finding.subject)) == ("fail", "pcie.link", f"{NODE}:rail1")


@pytest.mark.parametrize(
    ("one_chip", "widths", "verdict"),
    [(True, (8, 8), []), (False, (8, 8), ["warn pcie.link"]), (True, (8, 4), ["fail pcie.link"])],
)
def test_a_port_has_the_room_of_all_its_pcie_links_declared_or_not(tmp_path, one_chip, widths, verdict):
    host = Server(tmp_path / "both")
    for number, (port, width) in enumerate(zip(host.state["ports"].values(), widths, strict=True)):
        guid = f"0200:0000:0000:000{1 if one_chip else number + 1}"
        host.files[f"/sys/class/infiniband/{port['device']}/sys_image_guid"] = guid
        host.files |= {f"{DEVICES}/{port['pci']}/max_link_width": "8"}
        host.state["pci"][port["pci"]]["link"] = {"width": width}
    host.site = Server(tmp_path / "first", nics=rails(1)).site
    assert raised(host.judged(CHECKS)) == verdict


@pytest.mark.parametrize(
    ("kind", "rate_gbps", "verdict"),
    [("infiniband", 40, []), ("infiniband", 56, ["warn pcie.link"]), ("roce", 40, ["warn pcie.link"])],
)
def test_the_room_of_a_slot_is_compared_with_the_payload(tmp_path, kind, rate_gbps, verdict):
    """QDR says 40 Gb/s and carries 32, as do eight lanes of 5 GT/s."""
    host = Server(tmp_path, nics=rails(1), fabrics={"compute": {"kind": kind, "rate_gbps": rate_gbps}})
    for end in ("max", "current"):
        host.files[f"{DEVICES}/0000:18:00.0/{end}_link_speed"] = "5.0 GT/s PCIe"
        host.files[f"{DEVICES}/0000:18:00.0/{end}_link_width"] = "8"
    assert raised(host.judged(CHECKS)) == verdict


@pytest.mark.parametrize(("gpus", "verdict"), [(2, ["warn gpu.affinity"]), (4, ["warn gpu.affinity"]), (1, None)])
def test_two_rails_beside_one_gpu_leave_the_other_without(tmp_path, gpus, verdict):
    host = server(tmp_path, gpus=gpus)
    host.function("rail1")["parent"] = host.function("rail0")["parent"]
    findings = host.judged(CHECKS)
    assert raised(findings) == (verdict or [])
    assert not verdict or only(findings).item == host.state["gpus"][1]


def test_without_switches_each_numa_node_has_its_share_of_the_rails(tmp_path):
    host = server(tmp_path, "gb300")
    host.function("rail1")["numa_node"] = 0
    assert only(host.judged(CHECKS)).expected == "1 of the rails on NUMA node 1"


@pytest.mark.parametrize(
    ("wanted", "driver", "files", "verdict"),
    [
        ("peermem", {}, {}, "pass"),
        ("peermem", {"peermem": False}, {}, "fail"),
        (
            "peermem",
            {"peermem": False},
            {"/proc/kallsyms": "0000 t ib_register_peer_memory_client\t[ib_uverbs]"},
            "pass",
        ),
        ("peermem", {"peermem": False}, {"/sys/kernel/memory_peers/amdkfd/version": "1.0"}, "pass"),
        ("dmabuf", {"p2pdma": False}, {}, "fail"),
        ("dmabuf", {"p2pdma": False, "peermem": True}, {}, "warn"),
        ("dmabuf", {}, {"/proc/sys/kernel/osrelease": "6.9.0-custom"}, "skipped"),
    ],
)
def test_gpudirect_of_amds_gpus(tmp_path, wanted, driver, files, verdict):
    host = server(tmp_path, gpu_vendor="amd", gpudirect=wanted)
    host.state["gpu_driver"].update(driver)
    host.files = files
    [finding] = host.judged("gpu.direct")
    assert (finding.status, "nvidia" in (finding.fix or "")) == (verdict, False)


def test_amds_gpus_get_no_module_or_option_of_nvidias(tmp_path):
    kind = server(tmp_path, gpu_vendor="amd", gpudirect="peermem", driver={"stack": "inbox"}).site.node_types["server"]
    assert kind.modules == {}
    with pytest.raises(IntentError, match="NVIDIA's GPU driver"):
        server(tmp_path, gpu_vendor="amd", ibgda=True)


@pytest.mark.parametrize("model", ["b200", "gb300", "mi300x-broadcom"])
def test_a_snapshot_from_before_these_readings_gains_no_unknown(tmp_path, model):
    host = server(tmp_path, model, fabrics=None)
    record = host.read()
    gpus = [
        {key: gpu[key] for key in ("path", "vendor", "driver")}
        for gpu in record["notes"][ACCELERATORS]["value"]["gpus"]
    ]
    record["notes"][ACCELERATORS] = {"value": {"gpus": gpus, "nvswitches": 0}}
    for key in (gpu_reads.NVSWITCH_BRIDGE, gpu_reads.FABRIC_MANAGER, pcie_reads.FURTHER_LINKS):
        record["notes"].pop(key, None)
    of_nics = {step for port in host.state["ports"].values() for step in pci_chain(host.state, port["pci"])}
    record["files"] = {
        path: text
        for path, text in record["files"].items()
        if "amdkfd" not in path and (not path.endswith("_link_speed") or path.split("/")[-2] in of_nics)
    }
    assert raised(host.judged(CHECKS, record)) == []


@pytest.mark.slow
@pytest.mark.lab
def test_blackwell_imports_to_a_clean_preflight_which_then_names_each_broken_part(start_lab, tmp_path):
    lab = start_lab("blackwell")
    where = ("--site", tmp_path / "imported", "--inventory", *lab.folder.glob("hosts.*"), "--format", "json")
    assert fabricops("import", *where).json["outliers"] == []

    def found():
        return fabricops("preflight", *where).findings("fail", "warn", "unknown")

    assert found() == []
    for fault, target, finding in [
        ("fabric-manager-dead", "hgx2", ("gpu.fabric-manager", "hgx2")),
        ("gpu-missing", "hgx1", ("gpu.present", "hgx1")),
        ("data-direct-acs-default", "tray1", ("host.acs", "tray1")),
        ("gpu-inner-link-narrow", "tray2", ("gpu.pcie", "tray2")),
        ("rail-port-down", "hgx1:rail7", ("link.state", "hgx1:mlx5_7")),
        ("rail-port-down", "tray2:rail1", ("link.state", "tray2:mlx5_1")),
    ]:
        with faulted(lab, fault, target):
            assert found() == [finding]

    injection.inject(lab, "gpu-missing", "hgx1")
    again = fabricops("import", "--site", tmp_path / "again", *where[2:]).json["outliers"]
    assert [(each["kind"], each["subject"]) for each in again] == [("missing-gpu", "hgx1")]
