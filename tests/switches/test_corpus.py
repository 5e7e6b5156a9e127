"""Real configurations and replies, through `inspect`."""

import json

import pytest
import yaml

from fabricops.model.errors import InputError
from fabricops.switches.inspection import inspect_text
from fabricops.switches.platform import platform_names
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.reading import Configuration
from fabricops.switches.state import Marking, Timers
from fabricops.workflows.inspecting import inspect_file

CONFIGURATIONS = {
    "cumulus/msn2010-5.9.2_nv-config-show.yaml": (22, 0),
    "eos/7260cx-4.19_show-running-config-all.excerpt.txt": (2, 0),
    "eos/7260cx3-4.21_show-running-config-all.excerpt.txt": (2, 0),
    "eos/7388_roce-config.excerpt.txt": (2, 2),
    "eos/avd_qos.cfg": (5, 0),
    "eos/veos-4.23_show-running-config.txt": (6, 0),
    "sonic/s6000_config_db.json": (32, 28),
    "sonic/sn4600c_buffers-dynamic.json": (64, 0),
    "sonic/sn4600c_qos.json": (28, 28),
}
# A fixture of Oxidized's own tests. What a user would have is the session inside it.
WRAPPED_SESSION = "93180yc-fx3-10.4.5_terminal.yaml"
VALUES = [
    (
        "cumulus/doc-5.14_nv-show-interface-qos-pfc-watchdog.txt",
        "ports port 7",
        {"watchdog_storms": 3, "stormed": True},
    ),
    ("cumulus/doc-5.14_nv-show-qos-roce.txt", "min-threshold", "146.48 KB"),
    ("cumulus/sn2201-5.18.3_qos-roce.json", "mode", "lossless"),
    ("cumulus/sn5610-5.18.3_interface-counters.json", "ports port 7 packets_sent", 9849),
    ("cumulus/sn5610-5.18.3_interface.excerpt.json", "ports swp66 rate_gbps", 10),
    ("cumulus/sn5610-5.18.3_interface.excerpt.json", "ports swp10 enabled", False),
    ("cumulus/sn5610-5.18.3_interface.excerpt.json", "neighbours swp66 0 port", "enp2s1"),
    ("cumulus/sn5610-5.18.3_system-version.json", "version", "5.18.3"),
    ("eos/anta_counters-queue-drops.json", "ports Ethernet2 1 discards", 0),
    ("eos/anta_ecn-counters-queue.json", "ports Ethernet10/3/1 2 ecn_marked", 0),
    ("eos/anta_pfc-counters.json", "ports Ethernet3/3/1 3 pause_received", 2),
    ("eos/veos-4.23_show-interfaces.json", "ports Ethernet2 up", True),
    ("eos/veos-4.23_show-lldp-neighbors-detail.json", "neighbours Ethernet1 0 port", "Ethernet2"),
    ("eos/veos-4.23_show-version.json", "version", "4.23.5M"),
    ("junos/show-interfaces-queue.txt", "ports ge-0/0/2 0", {"discards": 0, "packets_sent": 1470816406}),
    ("junos/vqfx-19.4_show-system-information.json", "version", "19.4R1.10"),
    ("nxos/n9kv-9.3.4_show-version.json", "version", "9.3(4)"),
    (
        "nxos/n9kv-9.3.4_show-lldp-neighbors.json",
        "neighbours Ethernet1/2",
        [{"system": "spine02", "port": "Ethernet1/4", "description": ""}],
    ),
    ("nxos/show-checkpoint-summary.txt", "checkpoints 1", "system-fm-bfd"),
    ("sonic/show-ecn.txt", "profiles AZURE_LOSSLESS green_min_threshold", "1048576"),
    (
        "sonic/show-interfaces-status.txt",
        "ports Ethernet0",
        {"up": False, "enabled": True, "rate_gbps": 25, "fec": "rs", "alias": "Ethernet0"},
    ),
    ("sonic/show-lldp-table.txt", "neighbours Ethernet0 1 description", "Second MAC"),
    ("sonic/show-pfc-counters.txt", "ports Ethernet0 0", {"pause_received": 1200, "pause_sent": 1210}),
    ("sonic/show-pfcwd-config.txt", "ports Ethernet4 ACTION", "drop"),
    ("sonic/show-pfcwd-stats.txt", "ports Ethernet4 3", {"watchdog_storms": 2, "stormed": False}),
    ("sonic/show-pfcwd-stats.txt", "ports Ethernet8 4 stormed", True),
]


def _configuration(corpus, name):
    return recognised((corpus / "switches" / name).read_text())


@pytest.mark.parametrize("platform", platform_names())
def test_every_file_of_a_platform_is_read_as_that_platforms(corpus, platform):
    paths = sorted(path for path in (corpus / "switches" / platform).iterdir() if path.name != WRAPPED_SESSION)
    assert paths
    assert {path.name: inspect_file(path).summary["platform"] for path in paths} == {p.name: platform for p in paths}


def test_the_log_of_a_terminal_session_is_read_for_its_configuration(corpus, tmp_path):
    recording = yaml.safe_load((corpus / "switches/nxos" / WRAPPED_SESSION).read_text())
    replies = [recording["init_prompt"], *(reply for each in recording["commands"] for reply in each.values())]
    ports = "interface Ethernet1/1\n  mtu 9216\n"  # its author left them out
    session = "".join(replies).encode().decode("unicode_escape").replace("boot nxos", ports + "boot nxos")
    (tmp_path / "session.log").write_text(session, newline="\r\n")
    found = inspect_file(tmp_path / "session.log")
    assert found.summary == {"platform": "nxos", "ports": 1, "lossless_ports": 0, "load_balancing": None}
    assert found.details["ports"]["Ethernet1/1"]["mtu"] == 9216


@pytest.mark.parametrize(
    ("name", "prompt", "command"),
    [
        ("cumulus/msn2010-5.9.2_nv-config-show.yaml", "cumulus@leaf01:mgmt:~$ ", "nv config show"),
        ("eos/7388_roce-config.excerpt.txt", "leaf02#", "show running-config"),
        ("sonic/s6000_config_db.json", "admin@sonic:~$ ", "show runningconfiguration all"),
    ],
)
def test_prompts_around_a_configuration_make_no_difference(corpus, name, prompt, command):
    summary = inspect_text(f"{prompt}{command}\n{(corpus / 'switches' / name).read_text()}\n{prompt}").summary
    assert (summary["ports"], summary["lossless_ports"]) == CONFIGURATIONS[name]


@pytest.mark.parametrize("platform", ["dell-sonic", "onyx", "os10"])
def test_other_platforms_are_not_mistaken_for_ours(corpus, platform):
    for path in (corpus / "switches" / platform).iterdir():
        with pytest.raises(InputError):
            inspect_file(path)


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_ports_are_counted_and_a_snapshot_keeps_their_meaning(corpus, name):
    summary = inspect_file(corpus / "switches" / name).summary
    assert (summary["ports"], summary["lossless_ports"]) == CONFIGURATIONS[name]
    whole = _configuration(corpus, name)
    kept = Configuration.of(whole.platform, whole.platform.unparse(whole.tree))
    for port in whole.platform.ports(whole.tree):
        assert vars(kept.apparent(port)) == vars(whole.apparent(port))


@pytest.mark.parametrize(("name", "keys", "value"), VALUES)
def test_values_in_replies(corpus, name, keys, value):
    found = inspect_text((corpus / "switches" / name).read_text()).details
    for key in keys.split():
        found = found[int(key) if isinstance(found, list) else key]
    assert found == value


def test_the_eos_reference_design(corpus):
    port = _configuration(corpus, "eos/7388_roce-config.excerpt.txt").port("Ethernet2/5/5")
    assert (port.trusts_dscp, port.mtu) == (True, 9214)
    assert port.by_dscp[26][:4] == (3, 3, True, Marking(2000, 10000, "segments", 20))


def test_stock_sonic_sends_dscp_26_to_a_lossy_class(corpus):
    port = _configuration(corpus, "sonic/s6000_config_db.json").port("Ethernet4")
    assert (port.by_dscp[26].priority, port.by_dscp[26].pfc, port.by_dscp[48].strict) == (1, False, False)
    assert port.by_dscp[3][:4] == (3, 3, True, Marking(1048576, 2097152, "bytes", 5))
    assert (port.watchdog, port.cable_length_m, port.mtu) == (Timers(200, 200), 5, 9100)


def test_the_cumulus_preset_is_what_a_real_switch_shows(corpus):
    shown = json.loads((corpus / "switches" / "cumulus/sn2201-5.18.3_qos-roce.json").read_text())
    port = recognised("nv set qos roce mode lossless").port("swp1")
    for entry in shown["prio-map"].values():
        assert {port.by_dscp[int(dscp)].priority for dscp in entry["dscp"].split(",")} == {entry["switch-prio"]}
    marked, ecn = shown["congestion-control"]["enabled-tc"].split(","), shown["congestion-control"]
    for entry in shown["tc-map"].values():
        ours = port.by_priority[entry["switch-prio"]]
        assert ours.queue == entry["traffic-class"]
        assert ("strict-priority" if ours.strict else f"DWRR-{ours.share_percent}%") == entry["scheduler-weight"]
        assert ours.ecn == (Marking(ecn["min-threshold"], ecn["max-threshold"]) if str(ours.queue) in marked else None)
    assert port.pfc_priorities == {int(shown["pfc"]["pfc-priority"])}
    assert port.cable_length_m == shown["pfc"]["cable-length"]
