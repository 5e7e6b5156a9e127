"""What a plan says that a change disturbs, against what the emulator did."""

import pytest

from fabricops.switches.qos.desired import desired_of
from tests.support.switches import PLATFORMS, PORT_NAMES
from tests.switches.test_checks import INTENT, Fabric

ECN = "ecn: {min_bytes: 153600, max_bytes: 1536000, min_percent: 55, max_percent: 90}, watchdog:"


def spines_on(folder, platform):
    spines = f'platform: {platform}, ports: 4, port_name: "{PORT_NAMES[platform]}"'
    intent = INTENT.replace('platform: sonic, ports: 4, port_name: "Ethernet{n}"', spines)
    return Fabric(folder, intent.replace("watchdog:", ECN))


def impacts(fabric):
    return {each.setting: str(each.impact) for each in fabric.plan().changes if each.subject.device == "spine1"}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_port_goes_down_under_just_the_changes_that_are_disruptive(tmp_path, platform):
    fabric = spines_on(tmp_path, platform)
    bench = fabric.benches["spine1"]
    assert not bench.state.get("flaps")
    for setting in ("pfc", "ecn", "watchdog", "mtu"):
        bench.spoil(setting)
        bench.state["flaps"], said = [], impacts(fabric)
        bench.apply()
        assert (
            bool(bench.state["flaps"]) == (said[setting] == "disruptive") == ((platform, setting) == ("junos", "mtu"))
        )


@pytest.mark.parametrize(
    ("platform", "ecn", "watchdog"),
    [("sonic", "none", "none"), ("cumulus", "none", "none"), ("junos", "none", "brief"), ("nxos", "brief", "none")],
)
def test_what_is_hitless(tmp_path, platform, ecn, watchdog):
    fabric = spines_on(tmp_path, platform)
    for setting, impact in (("ecn", ecn), ("watchdog", watchdog)):
        fabric.benches["spine1"].spoil(setting)
        assert impacts(fabric) == {setting: impact}
        fabric.benches["spine1"].apply()


def test_a_watchdog_that_needs_the_ports_maps_written_again_is_brief(tmp_path):
    fabric = spines_on(tmp_path, "sonic")
    fabric.benches["spine1"].type("sudo sonic-db-cli CONFIG_DB HSET 'PORT_QOS_MAP|Ethernet1' pfcwd_sw_enable 4")
    assert impacts(fabric) == {"watchdog": "brief"}


def test_thresholds_that_need_another_profile_on_the_port_are_brief(tmp_path):
    fabric = spines_on(tmp_path, "eos")
    bench = fabric.benches["spine1"]
    thresholds = "random-detect ecn minimum-threshold 1 kbytes maximum-threshold 2 kbytes"
    bench.type("enable", "configure", "qos profile FABRICOPS", "tx-queue 3", thresholds, "end")
    assert impacts(fabric) == {"ecn": "none"}
    running = bench.state["running"]
    running["profiles"]["THEIRS"] = running["profiles"].pop("FABRICOPS")
    for port in desired_of(fabric.site.fabrics["compute"], fabric.site.switches["spine1"]):
        running["interfaces"][port]["profile"] = "service-profile THEIRS"
    assert impacts(fabric) == {"ecn": "brief"}
