"""Cables from LLDP, with the names that switches and hosts give themselves."""

import json
from types import SimpleNamespace

import pytest

from fabricops.crosschecks.lldp import Neighbourhood, parse_lldpctl
from fabricops.model.evidence import Evidence
from fabricops.model.sections.cabling import Cable, End
from fabricops.switches.state import Link, Neighbour
from fabricops.topology.cabling import CablingComparison, Kind

PORTS = {"leaf1": ["swp1", "swp2", "swp33"], "spine1": ["Ethernet1/1", "Ethernet1/2"]}
HOST = Cable(End("gpu1", "rail0"), End("leaf1", "swp1"))
UPLINK = Cable(End("leaf1", "swp33"), End("spine1", "Ethernet1/1"))
MAC, OTHER_MAC = "02:c9:03:00:01:00", "02:c9:03:00:09:00"


def kind_of(cable, table=None, down=(), host_hears=None):
    """The verdict when leaf1 has this LLDP table; with None, leaf1 is not read either."""
    record = {"files": {"/sys/class/net/ens1/address": MAC}}
    if host_hears:
        heard = {"chassis": {host_hears[0]: {}}, "port": {"id": {"type": "ifname", "value": host_hears[1]}}}
        record["commands"] = {"lldpctl -f json": [0, json.dumps({"lldp": {"interface": {"ens1": heard}}}), ""]}
    nics = {HOST.a: SimpleNamespace(netdev="ens1", evidence=Evidence("gpu1", record))}
    links = {port: Link(port not in down) for port in PORTS["leaf1"]}
    neighbours = {port: [Neighbour(*words)] for port, words in (table or {}).items()}
    states = {} if table is None else {"leaf1": SimpleNamespace(links=links, neighbours=neighbours)}
    sighting = Neighbourhood(PORTS, states, nics, ["gpu1", "gpu2"]).sighting
    return CablingComparison([HOST, UPLINK], sighting, lambda end: end.device in PORTS).judge(cable).kind


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (("gpu1", MAC, "ens1"), Kind.RIGHT),
        (("GPU1.example.net", "ens1"), Kind.RIGHT),
        (("", "02c9.0300.0100"), Kind.RIGHT),  # the card's own agent
        (("localhost", MAC.upper()), Kind.RIGHT),
        (("gpu1", "17"), Kind.UNNAMED),
        (("gpu1", OTHER_MAC, "ens9"), Kind.MISSING),
        (("gpu2", "ens1"), Kind.MISSING),
    ],
)
def test_a_host_is_known_by_its_address_or_its_names(words, kind):
    assert kind_of(HOST, {"swp1": words}) in ({kind, Kind.MISPLACED} if kind is Kind.MISSING else {kind})


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (("spine1(FDO1234)", "Eth1/1"), Kind.RIGHT),
        (("spine1.example.net", '"Ethernet1/1"'), Kind.RIGHT),
        (("spine1", "513", "Ethernet1/1"), Kind.RIGHT),
        (("spine1", "513", "to leaf1"), Kind.UNNAMED),
        (("hall2-spine-a", "Ethernet1/1"), Kind.UNNAMED),
        (("spine1", "Ethernet1/2"), Kind.MISPLACED),
    ],
)
def test_a_switch_is_known_by_its_names(words, kind):
    assert kind_of(UPLINK, {"swp33": words}) is kind


def test_silence_is_no_fault_but_a_dead_link_is():
    assert kind_of(HOST, {}) is Kind.UNOBSERVABLE
    assert kind_of(UPLINK, {"swp33": ("spine1", "Ethernet1/1")}, down=["swp33"]) is Kind.MISSING


def test_a_host_tells_its_cable_where_the_switch_is_not_read():
    assert kind_of(HOST, host_hears=("leaf1", "swp1")) is Kind.RIGHT
    assert kind_of(HOST, host_hears=("leaf1", "swp2")) is Kind.MISPLACED
    assert kind_of(HOST) is Kind.UNOBSERVABLE


def test_real_lldpctl_output(corpus):
    def read(name):
        return parse_lldpctl((corpus / "hosts" / "lldpctl" / f"{name}.json").read_text())

    assert read("no-neighbours") == {}
    assert read("one-interface-object-form")["oob_net0"] == [Neighbour("RNO1-M03-B17-IPMI-01", "swp7")]
    assert read("cumulus-many-interfaces")["enxac3ae20ab81d"] == [Neighbour("d05-ipmi-1.example.net", "swp30", "swp30")]


@pytest.mark.parametrize("alias", ["etp1", "Ethernet8"])
@pytest.mark.parametrize("is_read", [True, False])
def test_sonic_is_heard_by_its_aliases_even_where_one_is_another_ports_name(alias, is_read):
    ports = {"leaf1": ["swp1"], "spine1": ["Ethernet0", "Ethernet8"]}
    links = {"Ethernet0": Link(True, alias=alias), "Ethernet8": Link(False, alias="Ethernet16")}
    states = {"leaf1": SimpleNamespace(links={"swp1": Link(True)}, neighbours={"swp1": [Neighbour("spine1", alias)]})}
    states |= {"spine1": SimpleNamespace(links=links, neighbours={})} if is_read else {}
    heard = Neighbourhood(ports, states, {}, [], ["spine1"])
    (cable,) = heard.cables
    assert cable.b != End("spine1", "Ethernet8")
    assert cable.b == End("spine1", "Ethernet0") if is_read else heard.could_be(cable.b, End("spine1", "Ethernet0"))
