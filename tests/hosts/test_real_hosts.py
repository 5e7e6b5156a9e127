"""Captures of real, healthy hosts raise no failure."""

import json
import re
import struct

import pytest

from fabricops.hosts.diagnostics.optics import parse_link_report
from fabricops.hosts.diagnostics.reads import MONITORS, _abridged
from fabricops.hosts.ip.parse import parse_gids
from fabricops.hosts.links.parse import parse_statistics
from tests.support.cli import fabricops
from tests.support.hosts import having, read_host, verdicts
from tests.support.sites import EXAMPLES, site_from, write_tree

STATE = "sys/class/infiniband/mlx5_1/ports/1/state"


def unpack(corpus, name, root):
    """One capture has its files by PCI address alone, and gets back the links that lead to them."""
    files = json.loads((corpus / "hosts/sysfs" / name).read_text())
    write_tree(
        root, {re.sub(r"class/pci_bus/[^/]+/device", "bus/pci/devices", key): text for key, text in files.items()}
    )
    (root / "sys/class/infiniband").mkdir(parents=True, exist_ok=True)
    for device in root.glob("sys/bus/pci/devices/*/infiniband/*"):
        (root / "sys/class/infiniband" / device.name).symlink_to(device)
    return root


def small_h100(root):
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)", "link_layer": "InfiniBand"}
    files = {"fw_ver": "28.41.1000", "board_id": "MT_0000000838"} | {f"ports/1/{k}": v for k, v in port.items()}
    return write_tree(root, {f"sys/class/infiniband/mlx5_{n}/{k}": v for n in (0, 1) for k, v in files.items()})


@pytest.mark.parametrize("source", ["real", "small"])
def test_the_one_host_site_passes_on_an_h100_and_names_a_port_that_is_down(source, request, tmp_path):
    root = tmp_path / "root"
    if source == "real":
        unpack(request.getfixturevalue("corpus"), "h100-cx7-ndr-and-bond.json", root)
    else:
        small_h100(root)
    command = ["preflight", "--site", EXAMPLES / "one-host", "--state-dir", tmp_path / "state", "--local"]
    command += ["--root", root, "--format", "json", "--all"]
    healthy = fabricops(*command)
    assert (healthy.status, healthy.findings("fail", "warn", "unknown")) == (0, [])
    assert {"link.state", "link.rate", "firmware.version"} <= {check for check, _ in healthy.findings("pass")}

    (root / STATE).write_text("1: DOWN\n")
    broken = fabricops(*command)
    assert (broken.status, broken.findings("fail", "warn", "unknown")) == (1, [("link.state", "gpu001:rail1")])
    assert broken.json["unfit"] == "gpu001"


def judged(tmp_path, root, nics, **node_type):
    """`nics` are the host's rails, each with its own fabric's `kind` if that is not InfiniBand."""
    rails = {
        f"rail{number}": {"fabric": nic.pop("kind", "infiniband"), "rail": number, **nic}
        for number, nic in enumerate(nics)
    }
    intent = {
        "node_types": {"real": {"nics": rails, **node_type}},
        "nodes": {"host": {"type": "real"}},
        "fabrics": {kind: {"kind": kind} for kind in {rail["fabric"] for rail in rails.values()}},
    }
    site = site_from(tmp_path / "site", "".join(f"{key}: {json.dumps(value)}\n" for key, value in intent.items()))
    record = read_host(site, "host", root)
    return verdicts(site, {"host": record}, baseline={"host": record})


def by_device(rate_gbps, *devices, **more):
    return [{"device": device, "rate_gbps": rate_gbps, **more} for device in devices]


@pytest.mark.parametrize(
    ("capture", "nics"),
    [
        (
            "h100-cx7-ndr-and-bond.json",
            [
                *by_device(400, *(f"mlx5_{n}" for n in (0, 1, 4, 5, 6, 7, 8, 9))),
                *by_device(200, "mlx5_bond_0", kind="roce"),
            ],
        ),
        (
            "dgx-a100-hdr-pci.json",
            [{"pci": f"0000:{bus}:00.0", "rate_gbps": 200} for bus in ("0c", "12", "4b", "54", "8d", "94", "ba", "cc")],
        ),
        (
            "hfi1-mlx4-mlx5.json",
            [
                *by_device(100, "hfi1_0"),
                *by_device(40, "mlx4_0"),
                *by_device(40, "mlx4_0", port=2),
                *by_device(25, "mlx5_0"),
            ],
        ),
        ("i40iw-no-pma-and-mlx4.json", [*by_device(10, "i40iw0"), *by_device(40, "mlx4_0", port=2)]),
    ],
)
def test_copies_of_sysfs(capture, nics, corpus, tmp_path):
    findings = judged(tmp_path, unpack(corpus, capture, tmp_path / "root"), nics)
    assert having(findings, "fail") == []
    # The source of one capture wrote each file's name in place of its GUID.
    assert {each.check for each in findings if each.status == "unknown"} <= {"nic.guid", "sm.master"}
    for check in ("nic.present", "link.state", "link.rate", "link.layer"):
        assert [each.status for each in findings if each.check == check] == ["pass"] * len(nics)


def from_ibstat(text, root):
    """Write the files that ibstat read, and return the NICs that speak InfiniBand."""
    nics = []
    for device, block in re.findall(r"CA '(\S+)'\n((?:\s+.*\n)+)", f"{text}\n"):
        said = dict(re.findall(r"^\s+([\w ]+): (.+)$", block, re.MULTILINE))
        files = {"state": "4: ACTIVE" if said["State"] == "Active" else "1: DOWN", "link_layer": said["Link layer"]}
        files |= {"rate": f"{said['Rate']} Gb/sec (4X)", "phys_state": f"5: {said['Physical state']}"}
        write_tree(root, {f"sys/class/infiniband/{device}/ports/1/{name}": value for name, value in files.items()})
        nics += by_device(400, device) if said["Link layer"] == "InfiniBand" and said["Rate"] == "400" else []
    return nics


@pytest.mark.parametrize("capture", ["h100-ndr-healthy.txt", "h100-ndr-unused-ethernet-down.txt"])
def test_hosts_as_ibstat_saw_them(capture, corpus, tmp_path):
    nics = from_ibstat((corpus / "hosts/ibstat" / capture).read_text(), tmp_path / "root")
    findings = judged(tmp_path, tmp_path / "root", nics)
    assert having(findings, "fail", "warn", "unknown") == []
    assert sum(each.check == "link.state" and each.status == "pass" for each in findings) >= 8


def from_lspci(text, root):
    """Write the PCI tree that `lspci -vvv` read, and return the addresses of the ConnectX cards."""
    blocks = {f"0000:{block[:7]}": block for block in re.split(r"\n\n+", text.strip())}
    above = {found[1]: at for at, block in blocks.items() if (found := re.search(r"secondary=(\w\w)", block))}

    def folder(at):
        return f"{folder(above[at[5:7]])}/{at}" if at[5:7] in above else f"sys/devices/pci{at[:7]}/{at}"

    (root / "sys/bus/pci/devices").mkdir(parents=True)
    cards = []
    for at, block in blocks.items():
        title, place = block.partition("\n")[0], root / folder(at)
        gpu = "3D controller: NVIDIA" in title
        files = {"vendor": "0x10de" if gpu else "0x0001", "class": "0x030200" if gpu else "0x060400"}
        files["numa_node"] = (re.findall(r"NUMA node: (\d+)", block) or ["-1"])[0]
        for line, name in (("LnkCap", "max"), ("LnkSta", "current")):
            if link := re.search(rf"{line}:.*Speed ([\d.]+)GT/s.*?Width x(\d+)", block):
                files |= {f"{name}_link_speed": f"{float(link[1]):.1f} GT/s PCIe", f"{name}_link_width": link[2]}
        if "ConnectX" in title:
            cards.append(at)
            port = f"infiniband/mlx5_{len(cards)}/ports/1"
            files |= {f"{port}/state": "4: ACTIVE", f"{port}/link_layer": "InfiniBand"}
        write_tree(place, files)
        flags = re.findall(r"[+-](?=\s|$)", (re.findall(r"ACSCtl:(.*)", block) or [""])[0])
        control = sum(1 << bit for bit, flag in enumerate(flags) if flag == "+")
        (place / "config").write_bytes(bytes(0x100) + struct.pack("<IHH", 0x000D if flags else 0, 0, control))
        (root / "sys/bus/pci/devices" / at).symlink_to(place)
        if "ConnectX" in title:
            (root / "sys/class/infiniband").mkdir(parents=True, exist_ok=True)
            (root / f"sys/class/infiniband/mlx5_{len(cards)}").symlink_to(place / f"infiniband/mlx5_{len(cards)}")
    return cards


def test_the_pcie_tree_of_an_h100_host(corpus, tmp_path):
    text = (corpus / "hosts/lspci/h100-cx7-whole-host.txt").read_text()
    cards = from_lspci(text, tmp_path / "root")
    findings = judged(tmp_path, tmp_path / "root", [{"pci": card} for card in cards])
    assert having(findings, "fail", "unknown") == []
    passes = [check for check, _ in having(findings, "pass")]
    assert "ACSCtl:\tSrcValid+" in text
    assert (passes.count("pcie.link"), passes.count("gpu.pcie"), passes.count("host.acs")) == (len(cards), 8, 1)

    redirecting = tmp_path / "redirecting"
    from_lspci(re.sub(r"(ACSCtl:.*)ReqRedir-", r"\1ReqRedir+", text), redirecting)
    assert having(judged(tmp_path, redirecting, [{"pci": card} for card in cards]), "fail") == [("host.acs", "host")]


def test_a_working_400g_link_is_within_its_limits_whatever_its_raw_errors(corpus):
    text = (corpus / "hosts/mlxlink/cx7-400g.json").read_text()
    report = parse_link_report(text, MONITORS)
    assert report == parse_link_report(_abridged(text), MONITORS)
    assert (list(report.monitors), report.ber) == (list(MONITORS), 15e-255)
    assert report.monitors["Rx Power Current [dBm]"] == ([3.583, 3.253, 3.233, 2.658], -9.914, 6.999)


def test_ethtool_statistics(corpus):
    counters = parse_statistics((corpus / "hosts/ethtool/S-pause-filtered.txt").read_text())
    assert (counters["tx_prio3_pause_duration"], counters["tx_pause_storm_error_events"]) == (114, 0)


def test_the_gid_table_of_a_connectx5(corpus):
    rows = re.findall(r"mlx5_0\t1\t\d\t(\S+).*\t(v\d)\t(\S+)", (corpus / "hosts/show_gids/cx5-roce.txt").read_text())
    gids = parse_gids([[gid, {"v1": "IB/RoCE v1", "v2": "RoCE v2"}[kind], name] for gid, kind, name in rows])
    assert [gid.address.link_local for gid in gids.values()] == [True, True, False, False]
    assert str(gids[3]) == "RoCE v2 10.10.10.1"
