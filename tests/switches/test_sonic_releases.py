"""SONiC's releases and SKUs: what they refuse, what shuts a port, and where headroom comes from."""

import copy
import json
import shlex
import subprocess
from dataclasses import replace

import pytest

from fabricops.lab.programs import LabError
from fabricops.lab.switches.platforms.sonic import agents, database, updater
from fabricops.model.sections.qos import Ecn, Watchdog
from fabricops.switches.platform import SwitchError
from fabricops.switches.platforms.sonic import commands, headroom
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.qos.desired import differences
from fabricops.switches.trees import undo_of
from tests.support.switches import QOS, Bench
from tests.support.tools import require

DYNAMIC, BROADCOM, NVIDIA = range(3)
EVERY = [(release, sku) for release in sorted(agents.RELEASES) for sku in (DYNAMIC, BROADCOM, NVIDIA)]


def sonic(release="202605", sku=BROADCOM, **intent):
    return Bench("sonic", number=agents.RELEASES.index(release) * len(agents.SKUS) + sku, **intent)


def patch(bench, path, value, op="add"):
    operations = json.dumps([{"op": op, "path": path, "value": value}])
    bench.type(f"echo {shlex.quote(operations)} > /tmp/p.json", "sudo config apply-patch /tmp/p.json")


def profile_of(bench, key):
    return bench.state["running"]["BUFFER_PG"][key]["profile"]


@pytest.mark.parametrize("priority", [3, 5])
@pytest.mark.parametrize(("release", "sku"), EVERY)
def test_from_factory_to_intent_and_back_with_every_port_up(release, sku, priority):
    bench = sonic(release, sku, qos=replace(QOS, priority=priority), mtu=9200)
    factory = copy.deepcopy(bench.state["running"])
    sent = bench.apply()
    assert bench.left() == bench.left("startup") == {}
    assert list(database.faults(bench.state["running"])) == []
    assert bench.state["watched"]["Ethernet1"][str(priority)] == "drop"
    assert not [line for line in sent if "apply-patch" in line]
    bench.change().undo(at_once=False)
    assert bench.state["running"] == bench.state["startup"] == factory
    assert bench.state.get("flaps", []) == []


@pytest.mark.parametrize(("release", "sku"), EVERY)
def test_the_lab_refuses_the_patches_that_sonic_does(release, sku):
    bench = sonic(release, sku)
    with pytest.raises(LabError, match="PFC_WD table is illegal"):
        patch(bench, "/PFC_WD", {"GLOBAL": {"POLL_INTERVAL": "200"}})
    if release <= "202505":
        with pytest.raises(LabError, match="WRED_PROFILE table is illegal"):
            patch(bench, "/WRED_PROFILE/OURS", {"ecn": "ecn_all"})
    else:
        patch(bench, "/WRED_PROFILE/OURS", {"ecn": "ecn_all"})


def test_in_the_lab_a_patch_shuts_the_port_unless_it_only_tunes_a_profile():
    bench = sonic("202411", NVIDIA)
    patch(bench, "/WRED_PROFILE/AZURE_LOSSLESS/green_min_threshold", "9000", "replace")
    assert bench.state["flaps"] == []
    patch(bench, "/QUEUE/Ethernet2|0/wred_profile", "AZURE_LOSSLESS")
    assert bench.state["flaps"] == ["Ethernet2"]


@pytest.mark.parametrize(("release", "refused"), [("202505", True), ("202605", False)])
def test_in_the_lab_a_checkpoint_is_refused_or_shuts_ports(release, refused):
    bench = sonic(release, NVIDIA)
    bench.type("sudo config checkpoint before")
    bench.spoil("cable-length")
    if refused:
        with pytest.raises(LabError, match="BUFFER_PROFILE table is illegal"):
            bench.type("sudo config rollback before")
    else:
        bench.type("sudo config rollback before")
        assert bench.state["flaps"] == ["Ethernet1"]


@pytest.mark.parametrize("release", agents.RELEASES)
def test_the_labs_rules_are_those_of_the_release(corpus, release):
    folder = corpus / "switches/sonic-rules"
    rules = json.loads((folder / f"field-validators-{release}.json").read_text())
    wred = rules["tables"].get("WRED_PROFILE", {}).get("validator_data", {}).get("rdma_config_update_validator", {})
    fields = [field for each in wred.values() for field in each["fields"]]
    prefix = "azure_lossless/" * (release <= "202411")
    assert fields == ([prefix + field for field in updater.TUNABLE] if release <= "202505" else [])
    assert agents.SKUS[BROADCOM].name not in json.dumps(rules)
    for sku in agents.SKUS[1:]:
        table = headroom.parse_table((folder / f"{sku.name}_pg_profile_lookup.ini").read_text())
        tree = {headroom.TABLE: table, "PORT": {"Ethernet0": {"speed": agents.SPEED}}}
        assert headroom.lengths(tree, "Ethernet0") == sku.lengths_m


def test_128_ports_take_a_few_short_lines_each():
    bench = sonic(lengths=[5] * 128)
    sent = bench.apply()
    assert len(sent) < 6 * 128
    assert max(map(len, sent)) < 3000


@pytest.mark.parametrize("release", ["202311", "202605"])
@pytest.mark.parametrize(("sku", "length"), [(BROADCOM, 300), (NVIDIA, 250)])
def test_a_length_is_rounded_up_by_the_skus_own_table(release, sku, length):
    bench = sonic(release, sku, lengths=(120,))
    assert bench.left()["Ethernet1"]["cable-length"] == (f"{length} m", "40 m")
    bench.apply()
    assert profile_of(bench, "Ethernet1|3-4") == f"pg_lossless_400000_{length}m_profile"


@pytest.mark.parametrize(("release", "length"), [("202505", "300m"), ("202605", "120m")])
def test_a_length_that_has_not_reached_the_buffers_does_not_count(release, length):
    bench = sonic(release, lengths=(120,))
    bench.type(f"sudo sonic-db-cli CONFIG_DB HSET 'CABLE_LENGTH|AZURE' Ethernet1 {length}")
    assert profile_of(bench, "Ethernet1|3-4") == "pg_lossless_400000_40m_profile"
    assert "cable-length" in bench.left()["Ethernet1"]


@pytest.mark.parametrize(
    ("sku", "length", "said"),
    [
        (DYNAMIC, "0m", "without a cable length"),
        (BROADCOM, "0m", "without a cable length"),
        (BROADCOM, None, "without a cable length"),
        (NVIDIA, "300m", "no headroom for 300 m"),
    ],
)
def test_pfc_without_headroom_is_not_lossless(sku, length, said):
    bench = sonic(sku=sku)
    tables = bench.state["running"]
    del tables["CABLE_LENGTH"]["AZURE"]["Ethernet1"]
    tables["CABLE_LENGTH"]["AZURE"] |= {"Ethernet1": length} if length else {}
    if sku != DYNAMIC:
        del tables["BUFFER_PG"]["Ethernet1|3-4"]
    before = copy.deepcopy(tables)
    assert said in bench.left()["Ethernet1"]["pfc"][1]
    bench.apply()
    assert bench.left() == {}
    bench.change().undo(at_once=False)
    assert bench.state["running"] == before


def test_a_port_without_a_length_in_intent_either_is_not_guessed_at():
    bench = sonic(sku=DYNAMIC, lengths=(None,))
    bench.state["running"]["CABLE_LENGTH"]["AZURE"]["Ethernet1"] = "0m"
    with pytest.raises(SwitchError, match="give its cable a `cable_length_m`"):
        bench.apply()


def test_headroom_for_a_lower_speed_is_found_also_in_a_saved_file():
    bench = sonic()
    bench.apply()
    tables = bench.state["running"]
    tables["BUFFER_PROFILE"]["pg_lossless_100000_5m_profile"] = {"xoff": "40800"}
    tables["BUFFER_PG"]["Ethernet2|3-4"]["profile"] = "pg_lossless_100000_5m_profile"
    lacking = {"pfc": ("on for priority 3", "on for priority 3, but its headroom is for 100 Gb/s")}
    assert differences(recognised(json.dumps(tables)), bench.desired) == {"Ethernet2": lacking}
    bench.apply()
    assert profile_of(bench, "Ethernet2|3-4") == "pg_lossless_400000_5m_profile"


def test_a_third_priority_leaves_no_overlapping_groups():
    bench = sonic(qos=replace(QOS, priority=5))
    bench.apply()
    assert [key for key in bench.state["running"]["BUFFER_PG"] if "1|" in key] == ["Ethernet1|0", "Ethernet1|3-5"]


def test_a_watchdog_restarts_for_a_new_action_and_not_for_new_times():
    bench = sonic()
    bench.type("sudo sonic-db-cli CONFIG_DB HSET 'PFC_WD|Ethernet1' action alert detection_time 200")
    bench.apply()
    assert bench.state["watched"]["Ethernet1"] == {"3": "drop", "4": "drop"}
    bench.intend(replace(QOS, watchdog=Watchdog(300, 600), ecn=Ecn(1000, 2000)))
    assert not [line for line in bench.apply() if " DEL " in line]


def test_a_journal_that_knows_nothing_of_the_buffer_managers_rows_rolls_back():
    bench = sonic()
    before = bench.read().running.tree
    bench.apply()
    undo = undo_of(before, bench.read().running.tree)
    bench.notes["undo"] = [each for each in undo if not each[0][0].startswith("BUFFER_P")]
    bench.change().undo(at_once=False)
    assert profile_of(bench, "Ethernet1|3-4") == "pg_lossless_400000_40m_profile"


@pytest.mark.parametrize("name", ["plain", "a b", "it's", '$(echo x)"`'])
def test_a_real_shell_passes_each_word_as_it_is(tmp_path, name):
    for program, body in (("sudo", 'shift; exec "$@"'), ("sonic-db-cli", "printf '%s\\n' \"$@\"")):
        (tmp_path / program).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / program).chmod(0o755)
    before, after = ({"QUEUE": {key: {"scheduler": name}}} for key in ("Ethernet0|3-4", "Ethernet0|3"))
    (line,) = commands.commands(before, after)
    said = subprocess.check_output([require("bash"), "-c", line], env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, text=True)
    deleted, written = ["DEL", "QUEUE|Ethernet0|3-4"], ["HSET", "QUEUE|Ethernet0|3", "scheduler", name]
    assert said.splitlines() == ["CONFIG_DB", *deleted, "CONFIG_DB", *written]


def test_headroom_is_never_edited_without_the_table():
    bench = sonic()
    saved = recognised(json.dumps(bench.state["running"]))
    with pytest.raises(SwitchError, match="which was not read"):
        bench.change().goal.edited(saved)
    bench.intend(QOS, lengths=(40,))
    assert bench.change().goal.edited(saved)["BUFFER_PG"] == saved.tree["BUFFER_PG"]
