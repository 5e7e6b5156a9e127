"""Reading a subnet with the real tools: how many packets it takes, and what becomes of lost ones."""

import json
import re

import pytest

from fabricops.infiniband.subnet.sources.diags import MASTER, Commands, parse_counters, parse_sminfo
from fabricops.infiniband.subnet.sources.port_counters import counters_of, parse_perfquery
from fabricops.infiniband.subnet.sources.view import SubnetView
from fabricops.lab.roottree import root_tree
from fabricops.lab.simulator import Simulator
from fabricops.model.evidence import Output
from tests.support.lab import require_level
from tests.support.simulated_reader import PORT, SimulatedReader
from tests.support.trees import Tree

COMMANDS = Commands("mlx5_0", 1)
READER = "gpu0000 mlx5_0"
KEY = "0x5ec2e7a1b2c3d401"


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    require_level("full")
    folder = tmp_path_factory.mktemp("ibsim")
    topology = Tree(groups=6, nodes=8, spines=4).capture({}).replace("NDR", "HDR")
    topology = re.sub(r'(?m)^(Switch|Ca) \d+ "[SH]-(\w+)"', lambda m: f"{m[1].lower()}guid=0x{m[2]}\n{m[0]}", topology)
    (folder / "topology").write_text(topology)
    with Simulator(root_tree(), folder / "topology", folder) as simulator:
        simulator.bring_up(READER)
        yield simulator


def counters(host):
    return counters_of(host, COMMANDS, host.note("tables compute")["port counters"])


def first_time(pattern, answer):
    """Spoils the first command that matches."""
    left = [answer]
    return lambda argv: left.pop() if left and re.search(pattern, " ".join(argv)) else None


@pytest.mark.slow
def test_a_subnet_is_swept_once_and_each_port_asked_once(simulator, tmp_path):
    host = SimulatedReader(simulator, READER, tmp_path, count=True).read_subnet(lanes=True)
    ports = sum(len(each.asked) for each in counters(host).values())
    assert ports == 96 + 2 * 96
    assert host.packets.total() - ports <= 1.5 * host.packets["ibnetdiscover"]
    assert not any("ibqueryerrors" in argv for argv in host.ran)


@pytest.mark.slow
def test_counters_are_those_of_the_simulator(simulator, tmp_path):
    guid = int(re.search(r'"S-(\w+)".*# "leaf1-0"', simulator.run(READER, ["ibnetdiscover"]).stdout)[1], 16)
    simulator.console(f'PerformanceSet "S-{guid:016x}"[5] PortCounters.SymbolErrorCounter=1234')
    host = SimulatedReader(simulator, READER, tmp_path).read_subnet()
    assert counters(host)[guid].ports == {(guid, 5): {"SymbolErrorCounter": 1234}}
    assert set(SubnetView(host, "compute").port_states().values()) == {"Active", "Down"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "lost", ["^ibnetdiscover", "^iblinkinfo", "^perfquery .* -x ", r"^perfquery .*\d,\d", "^smpquery"]
)
def test_what_is_lost_once_is_asked_for_again(simulator, tmp_path, lost):
    spoil = first_time(lost, [255, "", "ibwarn: mad_rpc: _do_madrpc failed"])
    host = SimulatedReader(simulator, READER, tmp_path, spoil=spoil).read_subnet(lanes=True)
    view = SubnetView(host, "compute")
    assert (len(view.topology().switches), bool(view.port_states())) == (16, True)
    assert [each.unread for each in counters(host).values()] == [{}] * 16
    assert all(answer[0] == 0 for command, answer in host.record["commands"].items() if "smpquery" in command)


@pytest.mark.slow
def test_a_master_is_found_where_no_packet_is_routed_by_lid(simulator, tmp_path):
    def by_lid(argv):
        lost = argv[0] == "saquery" or (argv[0] == "sminfo" and "-D" not in argv)
        return lost and [255, "sminfo: iberror: failed: query\n", ""]

    lid = simulator.observe([(READER, 1)])[0]["sm_lid"]
    host = SimulatedReader(simulator, "gpu0009 mlx5_1", tmp_path, {f"{PORT}/sm_lid": hex(lid)}, by_lid).read_subnet()
    [route] = host.note("managers compute")
    assert parse_sminfo(host.run(COMMANDS.sminfo(route))).state == MASTER


@pytest.mark.slow
def test_a_managers_keys_reach_the_tools_and_nothing_else(simulator, tmp_path):
    files = {"etc/opensm/opensm.conf": f"m_key {KEY}\nm_key_protection_level 2\n"}
    sent = []

    def watch(argv):
        if argv[0] == "sminfo" and not sent:
            sent.append(simulator.run(READER, ["sminfo", "-dd", *argv[5:]]).stderr.replace(" ", "").replace("\n", ""))

    host = SimulatedReader(simulator, READER, tmp_path, files, watch).read_subnet(service="opensm")
    assert KEY[2:] in sent[0]
    assert KEY[2:] not in json.dumps([host.record, host.ran])
    assert "SM_Key" not in json.dumps(host.record)
    assert SubnetView(host, "compute").topology()
    assert not tmp_path.joinpath(host.ran[0][-1]).parent.exists()


def test_a_real_switch_s_wide_counters(corpus):
    folder = corpus / "infiniband/perfquery"
    ports = parse_perfquery((folder / "switch-extended-two-ports.txt").read_text())
    assert (list(ports), ports[1]) == ([1, 2], {"PortXmitWait": 22730501})
    assert parse_perfquery((folder / "hca-extended.txt").read_text()) == {}, "it has no wide error counters"


def test_a_list_that_is_cut_short_is_no_reading():
    text = "# Port counters: Lid 2 port 3 (CapMask: 0x1300)\nSymbolErrorCounter:....70\nPortXmitWait:....120\n"
    assert parse_perfquery(text) == {3: {"SymbolErrorCounter": 70, "PortXmitWait": 120}}
    assert all(parse_perfquery(text[:length]) == {} for length in range(len(text)))


def test_a_query_that_an_earlier_release_lost_is_one_port():
    summary = "\n## Summary: 1 nodes checked, 0 bad nodes found\n##   40 ports checked, 0 ports have errors\n"
    lost = "ibwarn: [1] print_errors: IB_GSI_PORT_COUNTERS query failed on spine02, Lid 5 port 3\n"
    assert list(parse_counters(Output(0, summary, lost)).unread) == [3]
