import copy
import json
from dataclasses import replace

import pytest

from fabricops.lab.switches.platforms.sonic import database
from fabricops.model.sections.qos import Qos
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.qos.desired import Desired, differences
from fabricops.switches.qos.editing import edited
from fabricops.switches.reading import Configuration
from tests.support.switches import QOS, Bench


def test_stock_lacks_only_the_dscp_map_and_the_strict_queue():
    bench = Bench("sonic", Qos("lossless", 26, 3), lengths=(None,))
    assert set(bench.left()["Ethernet1"]) == {"priority", "cnp"}


def test_stock_policies_are_never_edited():
    bench = Bench("sonic")
    stock = copy.deepcopy(bench.state["running"])
    bench.apply()
    now = bench.state["running"]
    for table in ("DSCP_TO_TC_MAP", "TC_TO_QUEUE_MAP", "SCHEDULER", "WRED_PROFILE", "BUFFER_PROFILE"):
        assert stock[table].items() <= now[table].items()
    assert now["DSCP_TO_TC_MAP"]["FABRICOPS_AZURE"] == stock["DSCP_TO_TC_MAP"]["AZURE"] | {"26": "3"}


def test_other_names_old_references_and_shared_keys_are_no_drift():
    bench = Bench("sonic")
    bench.apply()
    tables = json.loads(json.dumps(bench.state["running"]).replace("FABRICOPS", "gpu"))
    shared = tables["QUEUE"]["Ethernet1|3"] | {"wred_profile": "[WRED_PROFILE|gpu]"}
    tables["QUEUE"] = {key: entry for key, entry in tables["QUEUE"].items() if key[-1] not in "34"}
    tables["QUEUE"]["Ethernet1,Ethernet2,Ethernet3|3-4"] = shared
    assert differences(recognised(json.dumps(tables)), bench.desired) == {}


@pytest.mark.parametrize(
    ("table", "key", "field", "value", "setting"),
    [
        ("TC_TO_PRIORITY_GROUP_MAP", "AZURE", "3", "0", "pfc"),
        ("MAP_PFC_PRIORITY_TO_QUEUE", "AZURE", "3", "0", "pfc"),
        ("BUFFER_PG", "Ethernet1|3-4", "profile", "ingress_lossy_profile", "pfc"),
        ("TC_TO_QUEUE_MAP", "AZURE", "1", "3", "queue"),
        ("WRED_PROFILE", "FABRICOPS", "wred_green_enable", "false", "ecn"),
        ("PORT_QOS_MAP", "Ethernet1", "pfcwd_sw_enable", "4", "watchdog"),
        ("PFC_WD", "Ethernet1", "action", "alert", "watchdog"),
    ],
)
def test_every_link_of_the_chain_counts(table, key, field, value, setting):
    bench = Bench("sonic")
    bench.apply()
    bench.state["running"][table][key][field] = value
    assert set(bench.left()["Ethernet1"]) == {setting}
    bench.apply()
    assert bench.left() == {}


def test_another_priority_gets_its_buffers():
    bench = Bench("sonic", replace(QOS, priority=5))
    bench.apply()
    tables = bench.state["running"]
    assert tables["BUFFER_PG"]["Ethernet1|5"] == {"profile": "NULL"}
    queues = [tables["BUFFER_QUEUE"][f"Ethernet1|{queue}"]["profile"] for queue in (5, 6)]
    assert queues == ["egress_lossless_profile", "egress_lossy_profile"]


def test_a_rollback_keeps_what_others_have_changed_since():
    bench = Bench("sonic")
    expected = copy.deepcopy(bench.state["running"])
    bench.change().start()
    for tables in (expected, bench.state["running"]):
        tables["NTP_SERVER"] = {"192.0.2.1": {}}
        tables["SCHEDULER"]["storage"] = {"type": "DWRR", "weight": "9"}
    bench.change().undo(at_once=False)
    assert bench.state["running"] == expected


def test_a_real_switchs_configuration_is_brought_to_intent(corpus):
    text = (corpus / "switches/sonic/s6000_config_db.json").read_text()
    running, tables, switch = recognised(text), json.loads(text), Bench("sonic").switch
    desired = dict.fromkeys(("Ethernet0", "Ethernet4", "Ethernet124"), Desired(QOS, 9000, 5))
    bench = Bench("sonic", number=1)
    bench.state["running"] = tables
    bench.type(*running.platform.commands(running.tree, edited(running, switch, desired)))
    assert list(database.faults(tables)) == []
    assert differences(Configuration.of(running.platform, json.dumps(tables)), desired) == {}
