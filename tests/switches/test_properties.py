"""Random intents and starting states, on every platform."""

import copy
import random

import pytest

from fabricops.lab.programs import LabError
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.sections.qos import Cnp, Ecn, Qos, Watchdog
from fabricops.switches.platform import platform_named
from fabricops.switches.qos import rules
from fabricops.switches.qos.desired import differences, marking, values_of
from fabricops.switches.reading import Configuration, SwitchState
from fabricops.switches.recording import record_switch
from tests.support.switches import PLATFORMS, QOS, Bench, Direct

pytestmark = pytest.mark.parametrize("platform", PLATFORMS)
SEEDS = range(40)


def random_intent(rng, platform):
    """Arguments for `Bench.intend` that `validate` would accept."""
    while True:
        low, fill = rng.randrange(1, 900) * rng.choice((1000, 1024)), rng.randrange(1, 60)
        ecn = Ecn(low, low * rng.randint(1, 9), fill, fill + rng.randint(1, 39), rng.randint(1, 100))
        qos = Qos(
            rng.choice(("lossless", "lossless", "pfc-only", "lossy")),
            rng.choice((26, rng.randrange(64))),
            rng.choice((3, rng.randrange(8))),
            rng.choice((None, rng.randint(1, 100))),
            rng.choice((Cnp(), Cnp(rng.randrange(64), rng.randrange(8)))),
            rng.choice((None, ecn, ecn)),
            rng.choice((None, Watchdog(100 * rng.randint(1, 10), 100 * rng.randint(1, 10)))),
        )
        objections = [*rules.of_block(qos), *rules.of_platform(qos, platform_named(platform))]
        if all(each.only_warns for each in objections):
            lengths = [rng.choice((None, 3, 5, 40, 120)) for _ in range(3)]
            return qos, rng.choice((None, 1500, 4200, 9000, 9200)), lengths


def random_start(rng, platform):
    """Factory state, or an earlier intent, with some changes by hand."""
    bench = Bench(platform, *random_intent(rng, platform), number=rng.randrange(2))
    if rng.random() < 0.75:
        bench.apply()
        for setting in rng.sample(bench.kind.hand_changes, rng.randrange(3)):
            saved = copy.deepcopy(bench.state)
            try:
                bench.spoil(setting, rng.choice(bench.ports[:-1]))
            except (LabError, KeyError):  # that intent has nothing of the kind to spoil
                bench.state = saved
    return bench


@pytest.mark.parametrize("seed", SEEDS)
def test_apply_then_read_gives_the_intent(platform, seed):
    rng = random.Random(seed)
    bench = random_start(rng, platform)
    before = bench.text()
    qos, mtu, lengths = random_intent(rng, platform)
    bench.intend(qos, mtu, lengths)
    bench.apply()
    state = bench.read()
    for configuration in (state.running, state.startup):
        for name in bench.desired:
            port = configuration.port(name)
            data = port.by_dscp[qos.dscp]
            assert (port.trusts_dscp, data.priority, data.pfc) == (True, qos.priority, qos.uses_pfc)
            assert (data.ecn is not None) == qos.uses_ecn
            assert not (qos.ecn and qos.uses_ecn) or data.ecn == marking(qos, bench.platform)
            assert not qos.uses_ecn or port.by_dscp[qos.cnp.dscp].strict
            assert not qos.bandwidth_percent or (data.strict, data.share_percent) == (False, qos.bandwidth_percent)
            assert port.mtu >= (mtu or 0)
        assert differences(configuration, bench.desired) == {}
    assert bench.platform.qos.unused(state.running.tree) == []
    bench.change().undo(at_once=False)
    assert bench.text() == before


@pytest.mark.parametrize("seed", SEEDS)
def test_any_one_value_changed_by_hand_is_found_and_mended(platform, seed):
    rng = random.Random(seed)
    while True:
        qos, _, lengths = random_intent(rng, platform)
        if qos.mode == "lossless":
            break
    bench = Bench(platform, qos, 9000, lengths, number=seed % 2)
    bench.apply()
    port = rng.choice(bench.ports[:-1])
    managed = values_of(bench.read().running, port, bench.desired[port])
    assert set(managed) - {"queue"} <= set(bench.kind.hand_changes)
    for setting in rng.sample(sorted(set(managed) - {"queue"}), 3):
        bench.spoil(setting, port)
        assert setting in bench.left()[port]
        bench.apply()
        assert bench.left() == {}


def test_a_former_priority_does_not_stay_lossless(platform):
    bench = Bench(platform, Qos("lossless", 40, 5))
    bench.apply()
    bench.intend(QOS)
    bench.apply()
    assert 5 not in bench.read().running.port(bench.ports[0]).pfc_priorities


def _damaged(rng, text):
    lines, at = text.splitlines(), rng.randrange(len(text) + 1)
    return rng.choice(
        (
            text[:at],
            text[at:],
            "\n".join(rng.sample(lines, len(lines))),
            "\n".join(line for line in lines if rng.random() < 0.9),
            text[:at] + rng.choice(("\x00", "-1", "[", "9" * 30, "\n", "é", ": ", '"')) + text[at + 1 :],
            "".join(rng.choice("x9-") if each.isdigit() and rng.random() < 0.05 else each for each in text),
        )
    )


def test_damaged_output_is_read_or_named_unreadable(platform):
    bench, rng, refused = Bench(platform), random.Random(1), 0
    bench.apply()
    record = record_switch(Direct(bench), bench.platform, bench.ports[:1])
    for command, (_, text, _) in record["commands"].items():
        for _ in range(25):
            commands = record["commands"] | {command: [0, _damaged(rng, text), ""]}
            state = SwitchState(bench.platform, Evidence("sw1", {"commands": commands}))
            readings = (
                lambda state: differences(state.running, bench.desired),
                lambda state: differences(state.startup, bench.desired),
                lambda state: (state.links, state.neighbours, state.checkpoints, state.counters(bench.ports, QOS)),
            )
            for reading in readings:
                try:
                    reading(state)
                except (Unreadable, Inapplicable):
                    refused += 1
    assert refused > 20


@pytest.mark.parametrize("text", ["", "\n", "% Authorization denied", "{}", "<html>"])
def test_what_is_no_configuration_is_not_taken_for_an_empty_one(platform, text):
    with pytest.raises(Unreadable):
        Configuration.of(platform_named(platform), text).port(Bench(platform).ports[0])
