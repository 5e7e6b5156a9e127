"""Broadcom's and AMD's ports: read by the real probe and set by the role's program, on hosts that are folders."""

import json
import re
from types import SimpleNamespace

import pytest

from fabricops.deploy.areas.roce import _variables
from fabricops.engine.plan import plan
from fabricops.hosts.nics.locate import locate
from fabricops.hosts.roce.settings import roce_variables
from fabricops.hosts.vendors.ports import port_at
from fabricops.lab.models import MODELS
from fabricops.model.evidence import Evidence, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from fabricops.probe.bundle import module_sources
from tests.support.garbling import garbled_texts
from tests.support.host_site import ROCE, intent
from tests.support.hosts import read_lab_host, scope_of, verdicts, with_entry
from tests.support.role_code import ROLES, load, set_roce_ports
from tests.support.sites import REPOSITORY, write_tree

BROADCOM, POLLARA = "mi300x-broadcom", "mi300x-pollara"
OPEN_SHARES = ROCE.replace(", bandwidth_percent: 90", "")


class Host:
    """Its first rail is as it left the factory."""

    def __init__(self, lab):
        self.lab, self.site = lab, lab.site
        with lab.edit("n1") as state:
            state["ports"]["rail0"]["qos_at_boot"] = {"arp_ignore": 1, "arp_announce": 2}
        lab.reboot("n1")

    @property
    def port(self):
        return self.lab.state("n1")["ports"]["rail0"]

    def plan(self):
        facts = Facts(self.site, scope_of(self.site, ["n1"]), Snapshot(0, {"n1": read_lab_host(self.lab, "n1")}))
        made = plan(facts, only=["roce"])
        return SimpleNamespace(site=self.site, facts=facts, changes_of=lambda _: made.changes, **made._asdict())

    def qos(self, *statuses):
        found = verdicts(self.site, {"n1": read_lab_host(self.lab, "n1")})
        return {
            each.item: each.observed or each.evidence
            for each in found
            if each.check == "roce.qos" and each.status in statuses and each.subject.port == "rail0"
        }

    def run_at_boot(self, *flags):
        return set_roce_ports(self.lab, "n1", roce_variables(self.site, self.site.node_types["gpu"]), *flags)


@pytest.fixture
def build(start_lab, tmp_path):
    def host(model, fabric=ROCE):
        return Host(
            start_lab(write_tree(tmp_path / "site", {"intent/site.yml": intent(fabric, f"lab_model: {model}\n")}))
        )

    return host


@pytest.mark.parametrize(
    ("model", "fabric", "without"),
    [
        (BROADCOM, ROCE, None),
        pytest.param(BROADCOM, OPEN_SHARES, None, marks=pytest.mark.slow),
        pytest.param(BROADCOM, ROCE, "dcb", marks=pytest.mark.slow),
        (POLLARA, ROCE, None),
    ],
    ids=["broadcom", "broadcom-open-shares", "niccli", "pollara"],
)
def test_from_factory_state_to_an_empty_plan_and_back(build, model, fabric, without, capsys):
    host = build(model, fabric)
    if without:
        (host.lab.machine("n1").tools / without).unlink()
    planned, before = host.plan(), host.port["qos"]
    assert {"DSCP map", "PFC", "DCQCN", "default ToS"} <= {change.setting for change in planned.changes}
    assert ({str(change.subject) for change in planned.changes}, planned.unknown) == ({"n1:rail0"}, ())
    forward, back = _variables(planned, "n1")

    assert (set_roce_ports(host.lab, "n1", forward, "--check"), host.port["qos"]) == (0, before)
    assert capsys.readouterr().out == "rail0: changed\n"
    assert set_roce_ports(host.lab, "n1", forward) == 0
    assert (host.plan().changes, host.qos("fail", "unknown")) == ((), {})
    if model == BROADCOM:
        assert (host.port["qos"]["prio_tc"], host.port["qos"]["udp"]) == ([0, 0, 0, 1, 0, 0, 2, 0], {"4791": 3})
    else:
        assert host.port["qos"]["schedule"] == {"0": 10, "3": 90, "6": None}
    capsys.readouterr()
    assert (host.run_at_boot(), capsys.readouterr().out) == (0, "rail0: unchanged\nrail1: unchanged\n")

    assert set_roce_ports(host.lab, "n1", back) == 0
    assert (host.port["qos"]["pfc"], host.port["qos"]["apps"].get("26", 0)) == ([0] * 8, 0)


@pytest.mark.parametrize(
    ("model", "fabric", "card", "words"),
    [
        (BROADCOM, ROCE, {"classes": 2}, "has 2 traffic classes, and this needs 3"),
        (BROADCOM, ROCE, {"lldp_agent": True}, "firmware runs DCBX"),
        (POLLARA, ROCE.replace("priority: 3", "priority: 0"), {}, "only priorities that have a DSCP"),
    ],
)
def test_what_a_card_would_refuse_is_refused_before_any_change(build, model, fabric, card, words, capsys):
    host = build(model, fabric)
    with host.lab.edit("n1") as state:
        state["cards"]["0000:18:00"].update(card)
        state["ports"]["rail1"]["qos"]["pfc"] = [0] * 8
    planned, before = host.plan(), host.lab.state("n1")
    assert [change for change in planned.changes if change.subject.port == "rail0"] == []
    assert {words in each.reason for each in planned.withheld} == {True}
    assert (host.run_at_boot(), host.lab.state("n1")) == (1, before)
    assert words in capsys.readouterr().err


def test_giving_a_broadcom_port_its_classes_counts_as_a_restart(build):
    changes = build(BROADCOM, OPEN_SHARES.replace("lossless", "lossy")).plan().changes
    assert {change.setting for change in changes if change.detail} == {"trust", "DSCP map"}


def test_a_pollara_port_that_ignores_pause_frames_has_no_pfc(build):
    host = build(POLLARA)
    with host.lab.edit("n1") as state:
        state["ports"]["rail0"]["qos"] = state["ports"]["rail1"]["qos"] | {"pauses": False}
    assert host.qos("fail") == {"PFC": "off (on for priority 3 after reboot)"}
    assert (host.run_at_boot(), host.qos("fail")) == (0, {})


def test_a_physical_nic_whose_qos_cannot_be_read_is_unknown_and_a_virtual_one_is_skipped(build):
    host = build(POLLARA)
    (host.lab.machine("n1").tools / "nicctl").unlink()
    assert "nicctl, which alone shows the QoS" in host.qos("unknown")[None]
    with host.lab.edit("n1") as state:
        state["pci"]["0000:18:00.0"]["links"] = {"physfn": "/sys/bus/pci"}
    assert (host.qos("unknown"), "no QoS of its own" in host.qos("skipped")["PFC"]) == ({}, True)


def test_the_role_carries_every_module_that_its_program_imports():
    links = {link.name: link.resolve() for link in (ROLES / "roce/files/modules").iterdir()}
    program = (ROLES / "roce/files/fabricops_roce.py").read_text()
    imported = [line.split()[1] for line in program.splitlines() if line.startswith("from fabricops")]
    files = {name: REPOSITORY / f"{name.replace('.', '/')}.py" for name in module_sources(imported)}
    assert links == {name: path for name, path in files.items() if path.exists()}
    sources = {name: path.read_text() for name, path in links.items()} | {"fabricops_roce.py": program}
    assert load("roce", "library/roce_ports.py").packed(sources).startswith(b"#!")


@pytest.mark.parametrize(("model", "without"), [(BROADCOM, None), (BROADCOM, "dcb"), (POLLARA, None)])
def test_damaged_output_is_unreadable_or_no_better_than_the_truth(build, model, without):
    host = build(model)
    if without:
        (host.lab.machine("n1").tools / without).unlink()
    record, unreadable = read_lab_host(host.lab, "n1"), 0
    wanted = roce_variables(host.site, host.site.node_types["gpu"])["roce_nics"]["rail0"]
    own = {key: said[1] for key, said in record["commands"].items() if re.match("dcb|nicc", key) and type(said) is list}
    for command, text in own.items():
        for damaged in garbled_texts(text, 40) if text and "enp64" not in command else ():
            port = port_at(locate(Evidence("n1", with_entry(record, "commands", command, [0, damaged, ""])), wanted))
            try:
                port.objection(wanted, wanted)
                assert not any(port.has(key, wanted[key]) for key in ("dscp", "ets", "dcqcn")), damaged
                list(port.qos_steps(wanted, wanted))
            except Unreadable:
                unreadable += 1
    assert unreadable > 10


@pytest.mark.parametrize(("model", "settings"), [(POLLARA, {"RoCE settings"}), ("h100", set())])
def test_the_first_releases_program_keeps_only_nvidias_settings(start_lab, tmp_path, model, settings):
    lab = start_lab(write_tree(tmp_path / "site", {"intent/site.yml": intent(ROCE, f"lab_model: {model}\n")}))
    lab.write_file("n1", "/usr/local/sbin/fabricops-roce", '#!/usr/bin/python3 -I\n"""Sets the QoS, MTU and ARP"""\n')
    facts = Facts(lab.site, scope_of(lab.site, ["n1"]), Snapshot(0, {"n1": read_lab_host(lab, "n1")}))
    assert {change.setting for change in plan(facts, only=["roce"]).changes} == settings


def test_a_guest_with_a_whole_pollara_is_read_and_one_without_the_tool_is_skipped(build):
    host = build(f"{POLLARA}\nplatform: vm")
    assert "PFC" in host.qos("fail")
    (host.lab.machine("n1").tools / "nicctl").unlink()
    assert (host.qos("unknown"), "PFC" in host.qos("skipped")) == ({}, True)


def test_the_schema_names_the_servers_that_the_lab_builds():
    schema = json.loads((REPOSITORY / "schemas/intent/nodes.json").read_text())
    assert schema["$defs"]["node_type"]["properties"]["lab_model"]["enum"] == list(MODELS)
