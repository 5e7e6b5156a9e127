"""Ports out of service on the five Ethernet platforms."""

import pytest

from fabricops.engine.judge import judge
from fabricops.intent.site import load_site
from fabricops.service.checks import out_of_service_disabled
from fabricops.switches.changing import SwitchChange
from fabricops.switches.platform import platform_names
from fabricops.switches.shutdown import ShutdownGoal
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab
from tests.support.sites import copy_example, facts_of, write_tree
from tests.support.switches import Bench, Direct, Notes

LINES = {
    "cumulus": ("link state down", "link state up"),
    "eos": ("shutdown", "no shutdown"),
    "junos": ("set interfaces et-0/0/1 disable", "delete interfaces et-0/0/1 disable"),
    "nxos": ("shutdown", "no shutdown"),
    "sonic": ("admin_status down", "admin_status up"),
}


@pytest.mark.parametrize("platform", platform_names())
def test_a_port_is_shut_and_enabled_and_either_is_taken_back(platform):
    bench = Bench(platform)
    port = bench.ports[0]

    def shut_ports():
        configurations = (bench.state["running"], bench.state["startup"])
        return [[name for name in bench.ports if bench.kind.is_shut(each, name)] for each in configurations]

    for shut, line in zip((True, False), LINES[platform], strict=True):
        for kept in (False, True):
            before, session = shut_ports(), Direct(bench)
            change = SwitchChange(session, bench.platform, "sw1", ShutdownGoal({port: shut}), Notes())
            change.start()
            change.read_back([])
            assert any(sent.endswith(line) for sent in session.sent), session.sent
            change.finish() if kept else change.undo(at_once=True)
            assert shut_ports() == ([[port] * shut] * 2 if kept else before)


def test_a_switch_that_cannot_be_read_leaves_its_listed_port_unknown(tmp_path):
    listed = 'version: 1\nout_of_service: [{link: "leaf01:swp33", reason: errors}]'
    site = load_site(write_tree(copy_example("roce", tmp_path / "site"), {"intent/service.yml": listed}))
    [finding] = judge(facts_of(site, {"leaf01": {"error": "no answer"}}), checks=[out_of_service_disabled]).findings
    assert (finding.status, str(finding.subject)) == ("unknown", "leaf01:swp33")


@pytest.mark.slow
def test_an_uplink_goes_out_and_comes_back_only_once_it_is_mended():
    watching = "version: 1\nchecks: {out-of-service.disabled: {watch_s: 0}}\n"
    with running_lab("roce", files={"intent/checks.yml": watching}) as lab:

        def run(*words):
            return fabricops(*words, "--site", lab.folder, "--format", "json")

        def apply(*links):
            entries = ", ".join(f'{{link: "{link}", reason: errors}}' for link in links)
            (lab.folder / "intent/service.yml").write_text(f"version: 1\nout_of_service: [{entries}]\n")
            return run("apply", "--only", "links", "--allow", "brief", "--yes")

        def about_links(report):
            return [
                each for each in report.findings("fail", "warn", "unknown") if ":" in each[1] and "qos" not in each[0]
            ]

        applied = apply("leaf01:swp33", "leaf01:swp34", "leaf02:Ethernet33/1")
        assert [each["subject"] for each in applied.json["changes"]] == ["leaf01:swp33", "leaf02:Ethernet33/1"]
        assert "leaf01 with 50%" in applied.json["withheld"][0]["reason"]
        listed = {each["subject"]: "do not pull" in each["out_of_service"] for each in run("repairs").json["repairs"]}
        assert listed == {"leaf01:swp33": False, "leaf01:swp34": True, "leaf02:Ethernet33/1": False}
        assert apply("leaf01:swp33", "leaf02:Ethernet33/1").json["changes"] == []
        assert about_links(run("drift")) == []
        with faulted(lab, "link-speed-low", "leaf02:Ethernet33/1"):
            applied = apply()
            assert (applied.status, "still bad: expected 400 Gb/s" in applied.json["error"]) == (1, True)
            assert [each["subject"] for each in run("repairs").json["repairs"]] == ["leaf02:Ethernet33/1"]
            assert about_links(run("drift")) == [("out-of-service.disabled", "leaf02:Ethernet33/1")]
        assert apply().status == 0
        assert about_links(run("drift")) == []
