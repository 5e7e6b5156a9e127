"""Changing load balancing, in each emulator's transaction."""

import pytest

from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.switches.changing import SwitchChange
from fabricops.switches.recording import record_switch
from fabricops.switches.routing.balancing import BalancingGoal
from fabricops.switches.routing.balancing_checks import switch_load_balancing
from fabricops.switches.routing.recording import Question, record_routing
from tests.support.sites import facts_of, site_from
from tests.support.switches import PORT_NAMES, Bench, Direct

INTENT = """
fabrics:
  compute:
    kind: roce
    routing: {{load_balancing: {mode}}}
    switches:
      sw1: {{role: leaf, platform: {platform}, ports: 4, port_name: "{name}"}}
      spine: {{role: spine, ports: 4, port_name: "p{{n}}"}}
    cabling:
      - rails: {{nodes: n1, leaves: sw1}}
      - uplinks: {{lower: sw1, upper: spine, links: 2, lower_first_port: 2}}
node_types: {{gpu: {{nics: {{rail0: {{device: mlx5_0, fabric: compute, rail: 0}}}}}}}}
nodes: {{n1: {{type: gpu}}}}
"""


def facts(folder, bench, mode, purpose="drift"):
    name = bench.platform.name
    record = record_switch(Direct(bench), bench.platform)
    record_routing(Direct(bench), bench.platform, record, bench.ports, Question())
    return facts_of(
        site_from(folder, INTENT.format(mode=mode, platform=name, name=PORT_NAMES[name])),
        {"sw1": record},
        purpose=purpose,
    )


def said(*arguments):
    return [(str(f.status), f.observed) for f in judge(facts(*arguments), checks=[switch_load_balancing]).findings]


@pytest.mark.parametrize(
    ("platform", "mode", "impact"),
    [
        ("cumulus", "adaptive", "brief"),
        ("eos", "dynamic", "brief"),
        ("junos", "dynamic", "brief"),
        ("nxos", "dynamic", "none"),
    ],
)
def test_it_is_set_saved_and_taken_back(tmp_path, platform, mode, impact):
    bench = Bench(platform)
    before = bench.text()
    assert (said(tmp_path, bench, mode), said(tmp_path, bench, mode, "preflight")) == (
        [("fail", "ecmp")],
        [("warn", "ecmp")],
    )
    assert [str(each.impact) for each in plan(facts(tmp_path, bench, mode), only=["load-balancing"]).changes] == [
        impact
    ]
    change = SwitchChange(Direct(bench), bench.platform, "sw1", BalancingGoal(mode, bench.ports[1:3]), bench.notes)
    change.start()
    change.finish()
    if platform == "nxos":
        assert said(tmp_path, bench, mode) == [("fail", "waiting for a reload (dynamic after reboot)")]
        bench.log_in().reboot()
    assert said(tmp_path, bench, mode) == []
    change.undo(at_once=False)
    assert said(tmp_path, bench, "ecmp") == []
    assert platform == "cumulus" or bench.text() == before  # NVUE keeps `enable off`


@pytest.mark.parametrize(("platform", "mode"), [("sonic", "dynamic"), ("eos", "adaptive"), ("cumulus", "dynamic")])
def test_what_has_no_known_syntax_is_compared_and_withheld(tmp_path, platform, mode):
    found = plan(facts(tmp_path, Bench(platform), mode), only=["load-balancing"])
    assert (found.changes, ["by hand" in each.reason for each in found.withheld]) == ((), [True])
