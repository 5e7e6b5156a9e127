"""What `validate` says of `qos`, and what `render` makes of it."""

import pytest

from fabricops.intent.site import load_site
from fabricops.model.errors import IntentError
from fabricops.switches.qos.adoption import described_qos, recognised
from fabricops.switches.qos.desired import desired_of, differences
from fabricops.switches.qos.rendering import files
from tests.support.sites import copy_example
from tests.support.switches import PLATFORMS, Bench

_LEAF = 'port_name: "swp{n}"}'


@pytest.mark.parametrize(
    ("old", "new", "key", "said"),
    [
        ("platform: eos", "platform: eoss", "leaf02.platform", "no platform 'eoss'"),
        ("dscp: 26", "dscp: 48", "qos.dscp", "also the DSCP of CNPs"),
        ("priority: 3", "priority: 6", "qos.priority", "also the priority of CNPs"),
        ("min_bytes: 153600", "min_bytes: 9153600", "qos.ecn.min_bytes", "above max_bytes"),
        ("min_bytes: 153600, ", "", "qos.ecn", "only one of"),
        ("mtu: 9000", "mtu: 9216", "compute.mtu", "runs eos"),
        ("priority: 6}", "priority: 2}", "qos.cnp.priority", "runs eos"),
        ("detect_ms: 200", "detect_ms: 50", "watchdog.detect_ms", "runs sonic"),
        ("bandwidth_percent: 90", "bandwidth_percent: 100", "qos.bandwidth_percent", "runs cumulus"),
        ("min_percent: 55, max_percent: 90", "min_bytes: 1, max_bytes: 2", "spine02.qos.ecn", "in percent"),
        (_LEAF, _LEAF[:-1] + ", qos: {dscp: 24}}", "leaf01.qos.dscp", "NICs use 26"),
        (_LEAF, _LEAF[:-1] + ", qos: {priority: 4}}", "leaf01.qos.priority", "NICs use 3"),
        (_LEAF, _LEAF[:-1] + ", qos: {mode: lossy}}", "leaf01.qos.mode", "both ends"),
        (_LEAF, _LEAF[:-1] + ", queue_keyword: tx-queue}", "leaf01.queue_keyword", "EOS only"),
    ],
)
def test_refusals_name_the_key_and_its_line(tmp_path, old, new, key, said):
    with pytest.raises(IntentError) as caught:
        load_site(copy_example("roce", tmp_path, (old, new)))
    problem = next(each for each in caught.value.problems if each.key.endswith(key) and said in each.message)
    line = (tmp_path / "intent/fabric.yml").read_text().splitlines()[problem.line - 1]
    assert key.rpartition(".")[2] in line


@pytest.mark.parametrize(("mode", "key"), [("lossy", "watchdog"), ("pfc-only", "ecn")])
def test_a_key_without_effect_only_warns(tmp_path, mode, key):
    site = load_site(copy_example("roce", tmp_path, ("mode: lossless", f"mode: {mode}")))
    assert f"fabrics.compute.qos.{key}" in [each.key for each in site.warnings if "no effect" in each.message]


@pytest.mark.parametrize("example", ["roce", "irregular"])
def test_what_is_rendered_reads_back_as_the_intent(tmp_path, example):
    site = load_site(copy_example(example, tmp_path))
    rendered = {path.partition("/")[2].partition(".")[0]: text for path, text in files(site).items()}
    assert set(rendered) == {name for name, switch in site.switches.items() if switch.platform}
    for name, text in rendered.items():
        switch, configuration = site.switches[name], recognised(text)
        assert configuration.platform.name == switch.platform
        assert differences(configuration, desired_of(site.fabrics[switch.fabric], switch)) == {}


def test_broken_out_ports_get_the_length_of_their_own_cable(tmp_path):
    leaf = recognised(files(load_site(copy_example("irregular", tmp_path)))["switches/leaf1.sh"])
    assert [leaf.port(name).cable_length_m for name in ("swp1s0", "swp20s0", "swp33s1")] == [3, 3, 40]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_import_describes_what_apply_made(platform):
    bench = Bench(platform)
    bench.apply()
    block = described_qos(bench.read().running, bench.desired)
    assert (block["mode"], block["dscp"], block["priority"], block["bandwidth_percent"]) == ("lossless", 26, 3, 90)
    assert block["ecn"].get("max_bytes") == 1536000 or block["ecn"]["max_percent"] == 90
