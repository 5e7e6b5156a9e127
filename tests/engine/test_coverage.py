"""A verdict says when its evidence was read, and which layers it did not look at."""

import json

from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.history.store import LATEST, SnapshotStore
from fabricops.intent.site import load_site
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from fabricops.reports import formats
from tests.support.schemas import conforms
from tests.support.sites import EXAMPLES

NOON = 1_772_452_800.0


def test_the_time_is_that_of_the_oldest_reading_in_scope_by_the_controllers_clock(tmp_path):
    site, store = load_site(EXAMPLES / "roce"), SnapshotStore(tmp_path)
    for hours, node in enumerate(("gpu001", "gpu002", "gpu003")):
        store.keep(Snapshot(NOON + 3600 * hours, {node: {"time": 5.0}}), good=True, complete=[node])
    scopes = (select(site), select(site, nodes=["gpu002", "gpu003"]))
    assert [judge(Facts(site, scope, store.load(LATEST)), checks=[]).time for scope in scopes] == [NOON, NOON + 3600]


def test_every_format_that_people_read_names_the_layers_that_were_left_out(subnet):
    assert judge(subnet.facts()).not_checked == ("traffic",)
    subnet.baseline = None
    report = judge(subnet.facts())._replace(time=NOON)
    document = conforms(json.loads(formats.render(report, "json", command="drift")), "report")
    assert (document["time"], document["not_checked"]) == (NOON, ["host counters", "switch counters", "traffic"])
    line = "Evidence read at 2026-03-02 12:00:00 UTC. Not checked: host counters, switch counters, traffic."
    assert all(line in formats.render(report, form, command="drift") for form in ("text", "markdown"))
