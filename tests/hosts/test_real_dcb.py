"""The real `dcb`, with the kernel's side of netlink played by the test: what it sends for us, and what it prints."""

import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from fabricops.hosts.roce.settings import roce_variables
from fabricops.hosts.vendors import dcb as batch
from fabricops.hosts.vendors.broadcom import BroadcomPort
from fabricops.hosts.vendors.dcb import Ets, parse_dcb_app, parse_dcb_ets, parse_dcb_pfc, show
from fabricops.hosts.vendors.nvidia import NvidiaPort
from fabricops.intent.site import load_site
from fabricops.lab.machine.parts.roce import dcb_text
from fabricops.model.evidence import ABSENT, Evidence
from tests.support.host_site import intent
from tests.support.sites import write_tree
from tests.support.tools import require

NETDEV = "no-such-nic"
SET, DELETE, IEEE, ETS, PFC, APPS, BY_UDP_PORT, BY_DSCP = 20, 27, 13, 1, 2, 3, 3, 5
TSA = {"strict": 0, "ets": 2, "vendor": 255}
FACTORY = {"apps": {}, "pfc": [0] * 8, "prio_tc": [1, 0, *range(2, 8)], "tsa": ["vendor"] * 8, "bandwidth": [0] * 8}
BY_HAND = {"apps": {"26": 4, "46": 5}, "pfc": [0, 0, 0, 0, 1, 0, 0, 0], "prio_tc": [0, 0, 0, 0, 1, 0, 2, 0]}
BY_HAND |= {"tsa": ["ets", "ets", *["strict"] * 6], "bandwidth": [30, 70, *[0] * 6]}


def commands(wanted):
    shown = {
        " ".join(show("ets", NETDEV)): [0, dcb_text(FACTORY, "ets"), ""],
        f"mlnx_qos -i {NETDEV}": {"error": ABSENT},
    }
    return NvidiaPort(SimpleNamespace(netdev=NETDEV, evidence=Evidence("n1", {"commands": shown}))).qos_steps(
        wanted, {}
    )


def attribute(kind, payload):
    return struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def attributes(data):
    while data:
        length, kind = struct.unpack_from("HH", data)
        yield kind & 0x3FFF, data[4:length]
        data = data[length + -length % 4 :]


def as_mlx5_reports(qos):
    shares = [share if tsa == "ets" else 100 for tsa, share in zip(qos["tsa"], qos["bandwidth"], strict=True)]
    ets = bytes([0, 8, 0, *shares, *[0] * 8, *map(TSA.get, qos["tsa"]), *qos["prio_tc"], *[0] * 24])
    pfc = struct.pack("BBBH16Q", 8, sum(on << bit for bit, on in enumerate(qos["pfc"])), 0, 7, *[0] * 16)
    apps = b"".join(attribute(1, struct.pack("BBH", BY_DSCP, p, int(dscp))) for dscp, p in qos["apps"].items())
    return attribute(IEEE, attribute(ETS, ets) + attribute(PFC, pfc) + attribute(APPS, apps))


@pytest.fixture(scope="module")
def dcb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dcb")
    source = Path(__file__).with_name("dcb_driver.c")
    subprocess.run([require("gcc"), "-shared", "-fPIC", "-o", folder / "driver.so", source], check=True)

    def run(lines, qos, stdin=""):
        """What the command lines print, and each (command, attribute, payload) that they write."""
        (folder / "state").write_bytes(as_mlx5_reports(qos))
        (folder / "log").write_bytes(b"")
        env = {"LD_PRELOAD": folder / "driver.so", "DCB_STATE": folder / "state", "DCB_REQUESTS": folder / "log"}
        options = {"env": env, "text": True, "input": stdin}
        text = "".join(subprocess.check_output([require("dcb"), *argv[1:]], **options) for argv in lines)
        log, written = (folder / "log").read_bytes(), []
        while log:
            [length] = struct.unpack_from("I", log)
            written += [(log[17], *each) for each in attributes(dict(attributes(log[20:length])).get(IEEE, b""))]
            log = log[length:]
        return text, written

    return run


def entries(written, command):
    tables = (payload for each, kind, payload in written if (each, kind) == (command, APPS))
    return [struct.unpack("BBH", entry) for table in tables for _, entry in attributes(table)]


@pytest.mark.parametrize("qos", [FACTORY, BY_HAND])
@pytest.mark.parametrize("table", ["app", "pfc", "ets"])
def test_the_lab_prints_what_the_real_program_does(dcb, table, qos):
    assert dcb([show(table, NETDEV)], qos)[0] == dcb_text(qos, table)


@pytest.mark.parametrize("qos", [FACTORY, BY_HAND])
@pytest.mark.parametrize("tables", [("app", "pfc", "ets"), ("app", "pfc"), ("pfc",)])
def test_a_batch_gives_what_each_command_prints_alone(dcb, tables, qos):
    asked = batch.for_one_batch([tuple(show(table, f"{NETDEV}{n}")) for n in range(2) for table in tables])
    text, _ = dcb([batch.BATCH], qos, batch.batch_input(asked))
    assert len(asked) == 2 * len(tables)
    assert batch.split_batch(asked, text) == [dcb([argv], qos)[0] for argv in asked]
    for damaged in (text[: len(text) // 2], text + text, f"warning\n{text}"):
        assert batch.split_batch(asked, damaged) is None


def test_what_it_prints_is_read(dcb):
    app, pfc, ets = (dcb([show(table, NETDEV)], BY_HAND)[0] for table in ("app", "pfc", "ets"))
    assert (parse_dcb_app(app), parse_dcb_pfc(pfc)) == ({26: 4, 46: 5}, {4})
    assert parse_dcb_ets(ets) == Ets(*(tuple(BY_HAND[key]) for key in ("prio_tc", "tsa", "bandwidth")))
    every = {str(dscp): dscp % 8 for dscp in range(64)}
    by_name, _ = dcb([["dcb", "app", "show", "dev", NETDEV]], {**FACTORY, "apps": every})
    assert parse_dcb_app(by_name) == {dscp: dscp % 8 for dscp in range(64)}


@pytest.mark.parametrize("before", [FACTORY, BY_HAND])
def test_the_roles_commands_reach_the_driver_as_intent_means_them(dcb, before, tmp_path):
    site = load_site(write_tree(tmp_path, {"intent/site.yml": intent()}))
    wanted = roce_variables(site, site.node_types["gpu"])["roce_nics"]["rail0"]
    _, written = dcb(commands(wanted), before)
    assert entries(written, SET) == [(BY_DSCP, 3, 26), (BY_DSCP, 6, 48)]
    assert entries(written, DELETE) == ([(BY_DSCP, 4, 26)] if before["apps"] else [])
    sent = {kind: payload for _, kind, payload in written}
    assert sent[PFC][1] == 1 << 3
    shares, algorithms, classes = (list(sent[ETS][start : start + 8]) for start in (3, 19, 27))
    assert (shares, classes) == ([10, 0, 0, 90, 0, 0, 0, 0], [0, 0, 0, 3, 0, 0, 6, 0])
    assert algorithms == [2, 0, 0, 2, 0, 0, 0, 0]


def test_undoing_restores_the_drivers_defaults(dcb):
    ets = {"classes": FACTORY["prio_tc"], "algorithms": FACTORY["tsa"], "percentages": FACTORY["bandwidth"]}
    _, written = dcb(commands({"trust": "pcp", "pfc": [], "ets": ets}), BY_HAND)
    sent = {kind: payload for _, kind, payload in written}
    assert (entries(written, SET), len(entries(written, DELETE))) == ([], 2)
    assert (sent[PFC][1], list(sent[ETS][19:27])) == (0, [255] * 8)


def test_broadcom_gets_classes_1_and_2_and_loses_an_old_entry_before_the_new_one(dcb, tmp_path):
    site = load_site(write_tree(tmp_path, {"intent/site.yml": intent()}))
    wanted = roce_variables(site, site.node_types["gpu"])["roce_nics"]["rail0"]
    shown = {" ".join(show(table, NETDEV)): [0, dcb_text(BY_HAND, table), ""] for table in ("app", "pfc", "ets")}
    port = BroadcomPort(SimpleNamespace(netdev=NETDEV, evidence=Evidence("n1", {"commands": shown})))
    _, written = dcb(port.qos_steps(wanted, wanted), BY_HAND)
    assert [(command, kind) for command, kind, _ in written][:3] == [(SET, ETS), (SET, PFC), (DELETE, APPS)]
    assert entries(written, SET) == [(BY_UDP_PORT, 3, 4791), (BY_DSCP, 3, 26), (BY_DSCP, 6, 48)]
    ets = written[0][2]
    assert (list(ets[3:11]), list(ets[27:35])) == ([10, 90, 0, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0, 2, 0])
