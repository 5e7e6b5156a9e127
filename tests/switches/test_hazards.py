"""Switches that meet intent, and then get a line that drops or demotes the job's packets, or only seems to."""

import json
from dataclasses import replace
from functools import cache

import pytest

from fabricops.crosschecks.lossless import passage
from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.site import Fabric
from fabricops.switches.qos.checks import switch_qos
from fabricops.switches.qos.desired import differences, hazards_at
from fabricops.switches.reading import Configuration
from fabricops.switches.saved import read_configuration
from tests.support.sites import facts_of
from tests.support.switches import QOS, Bench
from tests.switches import test_checks

SURE, MAYBE = True, False


@cache
def healthy(platform, mode):
    bench = Bench(platform, replace(QOS, mode=mode), number=platform == "sonic")
    bench.apply()
    return bench, bench.platform.unparse(bench.read().running.tree) if platform == "sonic" else bench.text()


def configuration(platform, more, mode="lossless"):
    """As a snapshot keeps it."""
    bench, text = healthy(platform, mode)
    if platform == "sonic":
        tables = json.loads(text)
        for name, row in more.items():
            table, key = name.split("|", 1)
            tables.setdefault(table, {}).setdefault(key, {}).update(row)
        text = json.dumps(tables)
    else:
        prefix = {"junos": "set ", "cumulus": "nv set "}.get(platform, "")
        text += "".join(f"\n{prefix}{line}" for line in more.replace("PORT", bench.ports[0]).split("\n") if line)
    kept = bench.platform.unparse(bench.platform.parse(text))
    assert bench.platform.parse(bench.platform.unparse(bench.platform.parse(kept))) == bench.platform.parse(kept)
    return Configuration.of(bench.platform, kept)


def found(platform, more, length_m=5, mode="lossless"):
    bench = healthy(platform, mode)[0]
    cable = Cable(End("gpu1", "rail0"), End("sw1", bench.ports[0]), 400)._replace(length_m=length_m)
    fabric = Fabric("compute", "roce", 400, switches={"sw1": bench.switch}, cables=(cable,))
    return [(each.kind, each.certain) for each in hazards_at(configuration(platform, more, mode), fabric, cable.b)]


def acl(platform, *entries):
    port = {"eos": "ip access-group A in", "nxos": "ip port access-group A in"}[platform]
    return "\n".join([f"interface PORT\n  {port}\nip access-list A", *(f"  {entry}" for entry in entries)])


def policy(*lines):
    head = "interface PORT\n   traffic-policy input P\ntraffic-policies\n   traffic-policy P\n      match M ipv4"
    return "\n".join([head, *(f"         {line}" for line in lines)])


def terms(*lines, attach="input"):
    head = f"interfaces PORT unit 0 family inet filter {attach} F"
    return "\n".join([head, *(f"firewall family inet filter F term {line}" for line in lines)])


def rules(*lines, attach="inbound"):
    return "\n".join([f"interface PORT acl A {attach}", "acl A type ipv4", *(f"acl A rule {line}" for line in lines)])


def table(**fields):
    return {"ACL_TABLE|A": {"type": "L3", "ports": ["Ethernet1"]}, "ACL_RULE|A|R": {"PRIORITY": "9", **fields}}


def queuing(*lines, direction="output"):
    member = "c-out-8q-q3" if direction == "output" else "c-in-q3"
    head = f"interface PORT\n  service-policy type queuing {direction} Q\npolicy-map type queuing Q"
    return "\n".join([head, f"  class type queuing {member}", *(f"    {line}" for line in lines)])


REMARK = "qos remark default-global rewrite l3\nqos remark default-global switch-priority 6 dscp 48\n"
REWRITE = "class-of-service interfaces PORT unit 0 rewrite-rules dscp R\nclass-of-service rewrite-rules dscp R "
EOS_REWRITE = "qos rewrite dscp\nqos map traffic-class 6 to dscp 48\n"
SCHEDULED = "class-of-service interfaces PORT scheduler-map M\n"
SCHEDULED += "class-of-service scheduler-maps M forwarding-class DATA scheduler S\n"
CASES = [
    *((platform, "", None) for platform in ("eos", "nxos", "junos", "cumulus")),
    *(
        (platform, acl(platform, *entries), expected)
        for platform in ("eos", "nxos")
        for entries, expected in (
            (("10 deny udp any any eq 4791", "20 permit ip any any"), ("filter", SURE)),
            (("20 permit ip any any", "10 deny udp any any range 4000 5000 log"), ("filter", SURE)),
            (("10 permit tcp any any",), ("filter", SURE)),
            (("10 deny ip any any dscp cs6", "20 permit ip any any"), ("filter", SURE)),
            (("10 deny ip 10.0.0.0/8 any", "20 permit ip any any"), ("filter", MAYBE)),
            (("10 permit udp 10.0.0.0 0.0.0.255 host 10.1.1.1 eq 4791",), ("filter", MAYBE)),
            (("10 deny tcp any any eq ssh telnet", "20 deny udp any eq bootps any", "30 permit ip any any"), None),
            (("5 remark x", "10 permit udp any any gt 1023", "20 deny ip any any"), None),
        )
    ),
    ("eos", EOS_REWRITE + "qos map traffic-class 3 to dscp 0", ("rewrite", SURE)),
    ("eos", EOS_REWRITE, ("rewrite", MAYBE)),
    ("eos", EOS_REWRITE + "qos map traffic-class 3 to dscp 26", None),
    ("eos", "qos map traffic-class 3 to dscp 0", None),
    ("eos", policy("actions", "   set traffic class 1"), ("policy", SURE)),
    ("eos", policy("protocol udp destination port 53, 4791", "actions", "   drop"), ("policy", SURE)),
    ("eos", policy("source prefix field-set X", "actions", "   set dscp 0"), ("policy", MAYBE)),
    ("eos", policy("protocol tcp destination port 4791", "actions", "   drop"), None),
    ("eos", policy("dscp 26", "actions", "   count C", "   set traffic class 3"), None),
    ("eos", "interface PORT\n   tx-queue 3\n      shape rate 10 percent", ("shaper", SURE)),
    ("eos", "interface PORT\n   shape rate 100000000", ("shaper", SURE)),
    ("eos", "interface PORT\n   tx-queue 1\n      shape rate 10 percent", None),
    ("eos", "interface PORT\n   mac access-group M in", ("filter", MAYBE)),
    ("nxos", queuing("shape min 0 gbps max 100 gbps"), ("shaper", SURE)),
    ("nxos", queuing("shape min 0 gbps max 400 gbps"), None),
    (
        "nxos",
        queuing("pause buffer-size 20000 pause-threshold 19000 resume-threshold 9", direction="input"),
        ("headroom", SURE),
    ),
    ("nxos", "interface PORT\n  ip policy route-map R", ("policy", MAYBE)),
    ("junos", "class-of-service shared-buffer ingress buffer-partition lossless percent 0", ("buffers", SURE)),
    ("junos", "class-of-service shared-buffer ingress buffer-partition lossless-headroom percent 0", ("buffers", SURE)),
    ("junos", "class-of-service shared-buffer egress buffer-partition lossy percent 0", None),
    ("junos", SCHEDULED + "class-of-service schedulers S shaping-rate 1g", ("shaper", SURE)),
    ("junos", SCHEDULED + "class-of-service schedulers S transmit-rate percent 5 exact", ("shaper", SURE)),
    ("junos", SCHEDULED + "class-of-service schedulers S transmit-rate percent 5", None),
    ("junos", "class-of-service interfaces PORT shaping-rate 100g", ("shaper", SURE)),
    ("junos", REWRITE + "forwarding-class DATA loss-priority low code-point 000000", ("rewrite", SURE)),
    ("junos", REWRITE + "forwarding-class DATA loss-priority low code-point af31", None),
    ("junos", REWRITE + "import default", ("rewrite", MAYBE)),
    (
        "junos",
        terms("a from protocol udp", "a from destination-port 4791", "a then discard", "b then accept"),
        ("filter", SURE),
    ),
    ("junos", terms("a from protocol tcp", "a then accept", attach="output"), ("filter", SURE)),
    ("junos", terms("a from source-address 10.0.0.0/8", "a then discard", "b then accept"), ("filter", MAYBE)),
    (
        "junos",
        terms("a from protocol tcp", "a then discard").replace("input F", "input-list [ F G ]")
        + "\nfirewall family inet filter G term all then accept",
        None,
    ),
    ("junos", terms("a then policer P"), ("filter", MAYBE)),
    ("junos", terms("a from destination-port [ ssh 161-162 ]", "a then discard", "b then count c"), None),
    ("cumulus", REMARK + "qos remark default-global switch-priority 3 dscp 0", ("rewrite", SURE)),
    ("cumulus", REMARK + "qos remark default-global switch-priority 3 dscp 26", None),
    ("cumulus", "qos remark default-global rewrite l2", None),
    ("cumulus", "qos traffic-pool roce-lossless memory-percent 0", ("buffers", SURE)),
    ("cumulus", "qos roce enable off", ("buffers", SURE)),
    (
        "cumulus",
        "qos pfc FABRICOPS-5M port-buffer 25000\nqos pfc FABRICOPS-5M xoff-threshold 24000",
        ("headroom", SURE),
    ),
    (
        "cumulus",
        "qos egress-shaper S traffic-class 3 max-rate 500\ninterface PORT qos egress-shaper profile S",
        ("shaper", SURE),
    ),
    ("cumulus", "qos egress-shaper S traffic-class 3 max-rate 500", None),
    ("cumulus", rules("10 match ip udp dest-port 4791", "10 action deny"), ("filter", SURE)),
    ("cumulus", rules("10 match ip dscp 26", "10 action set dscp 0", attach="outbound"), ("filter", SURE)),
    ("cumulus", rules("10 match ip dest-ip 10.0.0.0/8", "10 action deny"), ("filter", MAYBE)),
    ("cumulus", rules("10 match ip protocol tcp", "10 action deny"), None),
    ("cumulus", rules("10 action deny", attach="inbound control-plane"), None),
    ("sonic", {}, None),
    ("sonic", {"BUFFER_POOL|ingress_lossless_pool": {"size": "0"}}, ("buffers", SURE)),
    ("sonic", {"BUFFER_POOL|ingress_lossless_pool": {"xoff": "0"}}, ("headroom", SURE)),
    ("sonic", {"BUFFER_QUEUE|Ethernet1|3-4": {"profile": "egress_lossless_zero_profile"}}, ("buffers", SURE)),
    ("sonic", {"SCHEDULER|FABRICOPS_DATA": {"pir": "1250000000"}}, ("shaper", SURE)),
    ("sonic", {"SCHEDULER|scheduler.0": {"pir": "1250000000"}}, None),
    ("sonic", {"PORT_QOS_MAP|Ethernet1": {"tc_to_dscp_map": "M"}, "TC_TO_DSCP_MAP|M": {"3": "0"}}, ("rewrite", SURE)),
    ("sonic", table(IP_PROTOCOL="17", L4_DST_PORT="4791", PACKET_ACTION="DROP"), ("filter", SURE)),
    ("sonic", table(SRC_IP="10.0.0.0/8", PACKET_ACTION="DROP"), ("filter", MAYBE)),
    ("sonic", table(IP_PROTOCOL="6", PACKET_ACTION="DROP"), None),
]


@pytest.mark.parametrize(("platform", "more", "expected"), CASES)
def test_what_would_harm_the_job(platform, more, expected):
    if platform == "junos":
        text = healthy(platform, "lossless")[1]
        more = more.replace("DATA", next(word for word in text.split() if word.startswith("FABRICOPS_DATA")))
    assert found(platform, more) == ([expected] if expected else [])


def test_nxos_needs_its_buffers_sized_for_a_cable_above_100_m():
    sized = queuing("pause buffer-size 300000 pause-threshold 60000 resume-threshold 50000", direction="input")
    assert (found("nxos", "", 100), found("nxos", "", 101), found("nxos", sized, 300)) == ([], [("headroom", SURE)], [])


def test_a_cable_that_is_longer_than_any_in_the_skus_table():
    assert (found("sonic", {}, 2000), found("sonic", {}, 2001)) == ([], [("headroom", SURE)])


@pytest.mark.parametrize(
    ("platform", "more"),
    [
        ("eos", "interface PORT\n   tx-queue 3\n      random-detect drop minimum-threshold 1 kbytes"),
        ("nxos", queuing("random-detect minimum-threshold 1 kbytes maximum-threshold 2 kbytes drop-probability 7")),
        ("cumulus", "qos congestion-control default-global traffic-class 3 red enable"),
        ("sonic", {"QUEUE|Ethernet1|3": {"wred_profile": "W"}, "WRED_PROFILE|W": {"wred_green_enable": "true"}}),
    ],
)
def test_wred_that_drops_in_the_lossless_queue(platform, more):
    assert found(platform, more, mode="pfc-only") == [("early-drop", SURE)]


def test_a_receive_limit_on_eos_is_its_mtu_and_is_mended():
    bench = Bench("eos")
    bench.apply()
    bench.type("enable", "configure", "interface Ethernet1/1", "l2 mru 1522", "end")
    assert differences(bench.read().running, bench.desired) == {"Ethernet1/1": {"mtu": ("at least 9000", "1504")}}
    assert "no l2 mru" in bench.apply()


@pytest.mark.parametrize(("source", "status"), [("any", "fail"), ("10.0.0.0/8", "unknown")])
def test_drift_plan_and_the_path_all_say_so(tmp_path, source, status):
    fabric = test_checks.Fabric(tmp_path)
    records = fabric.records(2)
    more = acl("eos", f"10 deny udp {source} any", "20 permit ip any any").replace("PORT", "Ethernet2/1")
    records["leaf2"]["commands"]["show running-config"][1] += f"\n{more}"
    facts = facts_of(fabric.site, records)
    findings = judge(facts, checks=[switch_qos]).findings
    assert [(str(each.status), str(each.subject), each.item) for each in findings] == [
        (status, "leaf2:Ethernet2/1", "filter")
    ]
    made = plan(facts, only=["switch-qos"])
    assert (made.changes, ["by hand" in each.reason for each in made.withheld]) == ((), [True] * (status == "fail"))
    assert str(passage(facts, fabric.site.fabrics["compute"], End("leaf2", "Ethernet2/1"), 26).status) == status


def test_a_terminals_colours_hide_no_line():
    text = healthy("eos", "lossless")[1]
    saved = read_configuration(f"\x1b[31mqos rewrite dscp\x1b[0m\n{text}")
    assert "qos rewrite dscp" in json.dumps(saved.record(0))
