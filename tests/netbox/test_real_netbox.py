"""fabricops against real NetBox, with a token that can only view."""

import re
from contextlib import contextmanager

import pytest

from fabricops.intent.site import load_site
from fabricops.model.sections.cabling import End
from tests.support.captures import capture, guid_of, pairs, swapped, without
from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.netbox import Entered, running_netbox
from tests.support.schemas import conforms

pytestmark = pytest.mark.slow

OSFP, TWIN, NDR = "400gbase-x-osfp", "800gbase-x-osfp", "infiniband-ndr-4x"
SPLIT_LEAF = ('ports: 64, port_name: "swp{n}"', 'ports: 32, breakout: 2, port_name: "swp{n}s{lane}"')
PATIENT = ("--timeout", 600, "--format", "json")


@pytest.fixture(scope="module")
def netbox():
    with running_netbox() as running:
        yield running


@pytest.fixture(scope="module")
def run(netbox):
    return lambda *arguments, **env: fabricops(*arguments, env=netbox.env | env)


@pytest.fixture(scope="module")
def lab():
    with running_lab("roce", files={"intent/fabric.yml": lambda text: text.replace(*SPLIT_LEAF)}) as running:
        yield running


def lab_cables(lab):
    """With each NIC called by its interface."""

    def called(end):
        return f"{end.device}:{lab.state(end.device)['ports'][end.port]['netdev']}" if lab.site.nic(end) else str(end)

    return {called(cable.a): called(cable.b) for cable in lab.site.fabrics["compute"].cables}


@pytest.fixture(scope="module")
def roce(netbox, lab):
    """The lab, with two kinds of breakout, two panels, a management network, and a node that is still to come."""
    site, cables = Entered(netbox, "lab"), lab_cables(lab)
    for height, node in enumerate(lab.site.nodes, 1):
        site.device(node, "gpu-server", rack=("A01", height))
        for port in lab.state(node)["ports"].values():
            site.interfaces(node, [port["netdev"]], OSFP)
            site.address(f"{node}:{port['netdev']}", port["addresses"][0])
    for name, switch in lab.site.switches.items():
        ports = [port for at, port in enumerate(switch.port_names) if at < 8 or 32 <= at < 36]
        platform = {"cumulus": "cumulus-linux", "eos": "arista-eos", "nxos": "cisco-nx-os"}.get(switch.platform)
        site.device(name, switch.role, ports[4 * (name == "leaf01") :], OSFP, platform=platform or switch.platform)
    first, second, third, fourth = (cables.pop(port) and port for port in list(cables) if port.endswith("p24s0f0np0"))
    site.interfaces("leaf01", ["swp1"], TWIN)
    site.cable("leaf01:swp1", f"{first},{second}", profile="breakout-1c2p-2c1p", length=3, length_unit="m")
    site.interfaces("leaf01", ["swp2"], TWIN, channels=2)
    for lane in (0, 1):
        site.interfaces("leaf01", [f"swp2s{lane}"], "channel", parent=site.ports["leaf01:swp2"][1], channel_id=lane + 1)
    site.cable("leaf01:swp2", f"{third},{fourth}", profile="breakout-1c2p-2c1p")
    for panel in ("pp1", "pp2"):
        site.panel(panel, 2, 2)
    for number, port in enumerate(("leaf02:Ethernet33/1", "leaf03:Ethernet256"), 1):
        site.cable(port, f"pp1:Front {number}")
        site.cable(f"pp1:Rear {number}", f"pp2:Rear {3 - number}")
        site.cable(f"pp2:Front {3 - number}", cables.pop(port))
    site.made = {a: site.cable(a, b, length=5, length_unit="m") for a, b in cables.items()}
    site.device("gpu005", "gpu-server", ["enp24s0f0np0"], OSFP, status="planned")
    site.cable("gpu005:enp24s0f0np0", "leaf01:swp3s0", status="planned")
    site.interfaces("gpu001", ["enp200s0f0np0"], OSFP)
    site.cable("gpu001:enp200s0f0np0", "leaf01:swp3s1", status="planned")
    site.device("oob01", "switch", ["swp1", "swp2"], "1000base-t")
    for number, (device, port) in enumerate((("gpu001", "bmc"), ("leaf01", "eth0")), 1):
        site.interfaces(device, [port], "1000base-t", mgmt_only=True)
        site.cable(f"{device}:{port}", f"oob01:swp{number}")
    return site


@contextmanager
def moved(site, port, to):
    """In NetBox alone, the cable from `port` ends elsewhere."""
    cable = site.made[port]
    before = [{"object_type": end.object_type, "object_id": end.object_id} for end in cable.b_terminations]
    update = cable.api.dcim.cables.update
    update([{"id": cable.id, "b_terminations": site.ends(to)}])
    try:
        yield
    finally:
        update([{"id": cable.id, "b_terminations": before}])


def test_the_lab_imports_to_a_clean_site_and_a_moved_cable_is_one_finding(netbox, run, lab, roce, tmp_path):
    options = ("--site", tmp_path, "-i", lab.folder / "hosts.yml", *PATIENT)
    with netbox.requests() as made:
        imported = run("import", "--from", roce.url, *options)
    assert (imported.status, conforms(imported.json, "import")["outliers"]) == (0, [])
    assert {request.split()[0] for request in made} == {"GET"}
    site = load_site(tmp_path)
    [fabric] = site.fabrics.values()
    assert pairs(fabric.cables) == pairs(lab_cables(lab).items())
    assert {cable.rate_gbps for cable in fabric.cables} == {400}
    assert fabric.cable_at[End("leaf01", "swp1s1")].length_m == 3
    assert {name: (each.role, each.platform) for name, each in site.switches.items()} == {
        name: (each.role, each.platform) for name, each in lab.site.switches.items()
    }
    assert (site.absent, pairs(fabric.reserved_cables)) == (
        {"gpu005"},
        pairs([("gpu005:enp24s0f0np0", "leaf01:swp3s0")]),
    )
    assert [(nic.interface, nic.rail) for nic in site.nodes["gpu001"].type.nics.values()] == [
        ("enp24s0f0np0", 0),
        ("enp64s0f0np0", 1),
        ("enp154s0f0np0", 2),
    ]
    assert str(site.locations["gpu003"]) == "rack A01 U3"
    assert fabric.addresses[End("gpu004", "enp64s0f0np0")].address == "198.18.1.4/24"
    assert site.warnings == ()

    with netbox.requests() as made:
        drift = run("drift", "--all", *options)
    assert (drift.status, drift.findings("fail", "warn", "unknown"), made) == (0, [], [])
    assert [check for check, _ in drift.findings("pass")].count("cable.peer") == len(fabric.cables)

    assert run("import", "--netbox", *options).json["written"] == []
    with moved(roce, "gpu002:enp64s0f0np0", "leaf02:Ethernet7/1"):
        refreshed = conforms(run("import", "--netbox", *options).json, "import-netbox")
    assert [[*each.values()] for each in refreshed["changes"]] == [
        ["compute", "gpu002:enp64s0f0np0", "leaf02:Ethernet2/1", "leaf02:Ethernet7/1"]
    ]
    [finding] = run("drift", *options).json["findings"]
    assert (finding["check"], finding["status"]) == ("cable.peer", "fail")
    assert (
        finding["fix"] == "the cable from gpu002:enp64s0f0np0 is in leaf02:Ethernet2/1, belongs in leaf02:Ethernet7/1"
    )
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert netbox.tokens["reader"].partition(".")[2].encode() not in kept + (imported.stdout + imported.stderr).encode()


def test_its_export_gives_the_same_cables(netbox, run, lab, roce, tmp_path):
    (tmp_path / "netbox_cables.csv").write_bytes(netbox.export("lab"))
    assert run("import", "--from", tmp_path / "netbox_cables.csv", "--site", tmp_path).status == 0
    site = load_site(tmp_path)
    [fabric] = site.fabrics.values()
    assert pairs(fabric.cables) == pairs(lab_cables(lab).items())
    assert (site.absent, site.locations["gpu003"].rack) == ({"gpu005"}, "A01")
    assert fabric.cable_at[End("leaf02", "Ethernet1/1")].length_m == 5


HAND_WRITTEN = """
version: 1
fabrics:
  rails:
    kind: roce
    switches:
      leaf02: {role: leaf, ports: 36, port_name: "Ethernet{n}/1"}
    cabling:
      - netbox: URL
node_types:
  gpu: {nics: {rail1: {pci: "40:00.0", interface: enp64s0f0np0, fabric: rails}}}
nodes:
  "gpu[001-004]": {type: gpu}
"""


def test_a_rule_joins_a_site_that_was_written_by_hand(run, roce, tmp_path):
    (tmp_path / "intent").mkdir()
    intent, copy = tmp_path / "intent/site.yml", tmp_path / "intent/netbox-rails.csv"
    intent.write_text(HAND_WRITTEN.replace("URL", roce.url))
    refreshed = run("import", "--netbox", "--site", tmp_path, *PATIENT).json
    assert "NetBox cables spine01, spine02 to rails, which has no such node or switch" in refreshed["remarks"][0]
    cables = load_site(tmp_path).fabrics["rails"].cables
    assert pairs(cables) == pairs((f"gpu00{n}:rail1", f"leaf02:Ethernet{n}/1") for n in range(1, 5))

    before = copy.read_bytes()
    roce.interfaces("leaf02", ["Ethernet60/1"], OSFP)
    with moved(roce, "gpu002:enp64s0f0np0", "leaf02:Ethernet60/1"):
        refused = run("import", "--netbox", "--site", tmp_path, "--timeout", 600)
    assert (refused.status, copy.read_bytes()) == (2, before)
    assert "leaf02 has no port 'Ethernet60/1'" in refused.stderr


SUBNET = [
    ("h1:mlx5_0", "ibleaf:1", "4xNDR"),
    ("h2:mlx5_0", "ibleaf:2", "4xNDR"),
    ("h3:mlx5_0", "ibleaf:3", "4xNDR"),
    ("ibleaf:33", "ibspine:1", "4xNDR"),
    ("ibleaf:34", "ibspine:2", "4xNDR"),
]


@pytest.fixture(scope="module")
def subnet(netbox):
    """SUBNET, with twin-port cages and cassettes. Its NICs are called ib0, so only their GUIDs tell which they are."""
    site = Entered(netbox, "subnet")
    site.device("ibleaf", "leaf", ["IB1/17/1", "IB1/17/2", "IB1/5/1", "IB1/6/1"], NDR)
    site.interfaces("ibleaf", ["IB1/1", "IB1/2"], "infiniband-ndr", speed=800_000_000)
    site.device("ibspine", "spine", ["1", "2"], NDR)
    for host in ("h1", "h2", "h3", "h4"):
        site.device(host, "gpu-server")
        site.interfaces(host, ["ib0"], NDR, wwn=(guid_of(f"{host}:mlx5_0") + 1).to_bytes(8).hex(":"))
    site.cable("ibleaf:IB1/1", "h1:ib0,h2:ib0")
    site.cable("ibleaf:IB1/2", "h3:ib0", profile="breakout-1c2p-2c1p")
    site.cable("ibleaf:IB1/5/1", "h4:ib0", status="planned")
    site.panel("near", 2, 1)
    site.panel("far", 2, 1)
    site.cable("near:Rear 1", "far:Rear 1")
    for half in (1, 2):
        site.cable(f"ibleaf:IB1/17/{half}", f"near:Front {half}")
    site.made = {half: site.cable(f"far:Front {half}", f"ibspine:{half}") for half in (1, 2)}
    return site


def test_a_capture_against_netbox(run, subnet, tmp_path):
    def diff(cables):
        (tmp_path / "capture").write_text(capture(cables))
        report = run("topology", "diff", subnet.url, tmp_path / "capture", "--all", "--format", "json")
        return report.status, {f["subject"]: f["status"] for f in report.json["findings"] if f["status"] != "pass"}

    assert diff(SUBNET) == (0, {"h4:ib0": "skipped"})
    assert diff([*SUBNET, ("h4:mlx5_0", "ibleaf:11", "4xNDR")]) == (0, {"h4:ib0": "warn"})
    astray = [*swapped(without(SUBNET, "ibleaf:34"), "ibleaf:3", "ibleaf:4"), ("h4:mlx5_0", "ibleaf:9", "4xNDR")]
    assert diff(astray) == (1, {"h3:ib0": "fail", "ibleaf:34": "fail"})
    subnet.interfaces("ibspine", ["7"], NDR)
    subnet.made[2].full_details()
    with moved(subnet, 2, "ibspine:7"):
        assert diff(SUBNET) == (1, {"h4:ib0": "skipped", "ibleaf:34": "fail"})


def test_an_imported_subnet_is_judged_by_its_guids(run, subnet, tmp_path):
    (tmp_path / "capture").write_text(capture(SUBNET))
    for site, more in (("alone", ()), ("with-capture", ("--from", tmp_path / "capture"))):
        imported = run("import", "--from", subnet.url, *more, "--site", tmp_path / site, *PATIENT)
        assert (imported.status, imported.json["outliers"]) == (0, [])
        drift = run("drift", "--from", tmp_path / "capture", "--site", tmp_path / site, "--all", "--format", "json")
        assert (drift.status, drift.findings("fail", "warn", "unknown")) == (0, [])
        assert [check for check, _ in drift.findings("pass")].count("cable.peer") == len(SUBNET)


def test_cables_that_leave_the_chosen_devices_are_named(run, subnet, tmp_path):
    url = f"{subnet.url}&role=leaf&role=gpu-server&name__n=nobody&has_primary_ip=false"
    remarks = run("import", "--from", url, "--site", tmp_path, *PATIENT).json["remarks"]
    assert any(re.search("ibleaf:IB1/17/1, ibleaf:IB1/17/2: .* the filter does not choose", each) for each in remarks)


def test_cables_with_many_ends(netbox, run, tmp_path):
    site = Entered(netbox, "ends")
    site.device(
        "tor", "leaf", ["Ethernet1/1", "Ethernet2/1", "Ethernet3/1", "Ethernet3/5"], TWIN, platform="arista-eos"
    )
    site.device("box", "gpu-server", [f"ens{n}" for n in range(1, 7)], OSFP)
    site.panel("cross", 2, 2)
    site.cable("tor:Ethernet1/1", "box:ens2,box:ens1", profile="breakout-1c4p-4c1p")
    site.cable("tor:Ethernet3/5,tor:Ethernet3/1", "box:ens3,box:ens4")
    site.cable("tor:Ethernet2/1", "cross:Front 1,cross:Front 2", profile="breakout-1c2p-2c1p")
    for number in (1, 2):
        site.cable(f"cross:Rear {number}", f"box:ens{4 + number}")
    remarks = run("import", "--from", site.url, "--site", tmp_path, *PATIENT).json["remarks"]
    assert {
        cable.a.port: (cable.b.port, cable.rate_gbps) for cable in load_site(tmp_path).fabrics["compute"].cables
    } == {
        "ens1": ("Ethernet1/3", 200),
        "ens2": ("Ethernet1/1", 200),
        "ens3": ("Ethernet3/5", 400),
        "ens4": ("Ethernet3/1", 400),
    }
    assert "no cable is planned for tor:Ethernet2/1: NetBox traces its cable to no single interface" in remarks[0]


@pytest.mark.parametrize(
    ("query", "token", "said"),
    [
        ("site=subnet&rol=leaf", "reader", "NetBox would ignore 'rol=leaf'"),
        ("site=subnet&cf_cluster=a", "reader", "NetBox would ignore 'cf_cluster=a'"),
        ("site=subnet&has_primary_ip=maybe", "reader", "NetBox would ignore 'has_primary_ip=maybe'"),
        ("site=nowhere", "reader", "nowhere is not one of the available choices"),
        ("site=subnet&name=nobody", "reader", "NetBox shows no device"),
        ("site=subnet", "blinkered", r"refused /api/dcim/cables/.* needs a token that may view it"),
        ("site=subnet", "nbt_0123456789ab.wrong-secret", "Invalid v2 token"),
        ("site=subnet", "", "put a token into NETBOX_TOKEN"),
    ],
)
def test_refusals(netbox, run, subnet, tmp_path, query, token, said):
    url = f"{netbox.address}/api/dcim/devices/?{query}"
    done = run("import", "--from", url, "--site", tmp_path, NETBOX_TOKEN=netbox.tokens.get(token, token))
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert re.search(said, done.stderr), done.stderr
    assert "nbt_" not in done.stderr


def test_ten_thousand_cables_take_requests_by_the_page(netbox, run, tmp_path):
    with netbox.requests() as made:
        imported = run("import", "--from", f"{netbox.address}/dcim/devices/?site=large", "--site", tmp_path, *PATIENT)
    assert (imported.status, imported.json["summary"]["cables"]) == (0, 10_000)
    [fabric] = load_site(tmp_path).fabrics.values()
    assert (len(fabric.cables), str(fabric.cable_at[End("node1249", "rail7")].b)) == (10_000, "rail199:swp50")
    assert len(made) < 100, made
