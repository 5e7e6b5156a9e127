from dataclasses import replace

import pytest

from fabricops.model.sections.qos import Ecn, Qos
from fabricops.switches.platform import SwitchError
from fabricops.switches.platforms.cumulus.syntax import port_names
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.qos.desired import Desired, differences
from tests.support.switches import QOS, Bench, Direct


def _set(bench, *lines):
    bench.type(*(f"nv set {line}" for line in lines), "nv config apply -y")


def _staged(sent):
    return [line for line in sent if line.startswith(("nv set", "nv unset"))]


@pytest.mark.parametrize(("number", "line"), [(0, "qos roce enable on"), (1, "qos roce state enabled")])
def test_each_release_gets_its_own_word_and_refuses_the_other(number, line):
    assert f"nv set {line}" in Bench("cumulus", number=number).apply()
    assert Direct(Bench("cumulus", number=1 - number)).run(f"nv set {line}").status == 1


@pytest.mark.parametrize(("number", "off"), [(0, "enable off"), (1, "state disabled")])
def test_a_preset_that_was_switched_off_is_found_mended_and_put_back(number, off):
    bench = Bench("cumulus", number=number)
    _set(bench, "qos roce mode lossless", f"qos roce {off}")
    before = bench.text()
    assert "pfc" in bench.left()["swp1"]
    bench.apply()
    bench.change().undo(at_once=False)
    assert bench.text() == before


def test_the_preset_alone_meets_an_intent_with_its_values():
    bench = Bench("cumulus", Qos("lossless", 26, 3, 50, ecn=Ecn(150000, 1500000)), lengths=(100, None, None))
    assert _staged(bench.apply()) == ["nv set qos roce mode lossless", "nv set qos roce enable on"]


def _under_other_names():
    bench = Bench("cumulus", lengths=(5, 5, 5))
    marking = "qos congestion-control gpu traffic-class 3"
    _set(
        bench,
        "qos roce",
        "qos pfc gpu switch-priority 3,4",
        "qos pfc gpu cable-length 5",
        *(f"{marking} {rest}" for rest in ("ecn enable", "min-threshold 153600", "max-threshold 1536000")),
        "qos egress-scheduler gpu traffic-class 3 bw-percent 90",
        "qos egress-scheduler gpu traffic-class 6 mode strict",
        "qos pfc-watchdog polling-interval 200",
        "qos pfc-watchdog robustness 1",
        *(f"interface swp1-4 qos {family} profile gpu" for family in ("pfc", "congestion-control", "egress-scheduler")),
        "interface swp1-3 qos pfc-watchdog",
    )
    return bench


def test_profiles_under_other_names_are_compliant():
    assert _under_other_names().left() == {}


def test_someone_elses_profile_is_never_edited_and_its_other_classes_stay():
    bench = _under_other_names()
    theirs = [line for line in bench.text().splitlines() if " gpu " in line or " swp4 " in line]
    bench.intend(replace(QOS, bandwidth_percent=70), lengths=(5, 5, 30))
    bench.apply()
    assert set(theirs) <= set(bench.text().splitlines())
    assert bench.read().running.port("swp3").pfc_priorities == {3, 4}


def test_only_what_differs_is_sent():
    """auto-switch-qos-reload: nothing is reloaded or cleared, and saving comes after the confirmation."""
    bench = Bench("cumulus")
    bench.apply()
    bench.spoil("mtu", "swp2")
    sent = bench.apply()
    assert _staged(sent) == ["nv set interface swp2 link mtu 9216"]
    steps = [step for line in sent for step in ("--confirm 300s", "--confirm-yes", "config save") if step in line]
    assert steps == ["--confirm 300s", "--confirm-yes", "config save"]


def test_our_profile_goes_when_no_port_needs_it():
    bench = Bench("cumulus")
    bench.apply()
    bench.intend(QOS, lengths=(5, 5, 5))
    assert "nv unset qos pfc FABRICOPS-40M" in bench.apply()


def test_ranges():
    assert port_names("eth0,swp1-2,9,swp3s0-1") == ["eth0", "swp1", "swp2", "swp9", "swp3s0", "swp3s1"]


def test_a_bonds_mtu_holds_for_its_members():
    text = "nv set interface bond1 bond member swp1-2\nnv set interface bond1 link mtu 1500\n"
    desired = dict.fromkeys(("swp2", "swp3"), Desired(None, 9000))
    assert differences(recognised(text), desired) == {"swp2": {"mtu": ("at least 9000", "1500")}}


def test_a_class_that_a_profile_names_marks_unless_it_says_otherwise():
    lines = ["qos roce", "interface swp1 qos congestion-control profile mine"]
    lines += [
        f"qos congestion-control mine traffic-class {each}" for each in ("3,4 min-threshold 40000", "4 ecn disable")
    ]
    classes = recognised("".join(f"nv set {line}\n" for line in lines)).port("swp1").by_priority
    assert (classes[3].ecn.minimum, classes[0].ecn) == (40000, None)


def test_in_lossy_mode_the_pool_follows_the_priority():
    bench = Bench("cumulus")
    for mode, priority, pooled in (("lossy", 4, "4"), ("lossy", 5, "5"), ("lossless", 5, "")):
        bench.intend(replace(QOS, mode=mode, priority=priority))
        bench.apply()
        pools = bench.state["running"]["qos"].get("traffic-pool", {})
        assert "".join(pools.get("roce-lossy", {}).get("switch-priority", "")) == pooled
        others = set("01234567") - {pooled} if pooled else set()
        assert set(pools.get("default-lossy", {}).get("switch-priority", "")) == others


def test_a_release_without_attach_changes_and_takes_back():
    bench = Bench("cumulus", number=2)
    assert bench.state["release"] == "5.11.0"
    before = bench.text()
    bench.state["trouble"]["reject_after"] = 3
    with pytest.raises(SwitchError, match="refused"):
        bench.apply()
    bench.change().undo(at_once=True)
    bench.apply()
    assert bench.left() == bench.left("startup") == {}
    bench.change().undo(at_once=False)
    assert bench.text() == before
