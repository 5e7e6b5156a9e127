"""`drift`, `preflight`, `plan` and `import` of saved switch configurations."""

import pytest

from fabricops.model.errors import InputError
from fabricops.model.finding import Status
from fabricops.workflows.changing import propose
from fabricops.workflows.importing import import_site
from fabricops.workflows.inspecting import inspect_file
from fabricops.workflows.judging import run_checks
from fabricops.workflows.preflight import Job, preflight
from fabricops.workflows.workspace import Workspace
from tests.support.sites import write_tree
from tests.support.switches import PLATFORMS, PORT_NAMES, Bench, Direct

INTENT = """version: 1
node_types: {gpu: {nics: {rail0: {device: mlx5_0, fabric: compute}}}}
nodes: {"node[1-4]": {type: gpu}}
fabrics:
  compute:
    kind: roce
    qos: {mode: lossless, dscp: 26, priority: 3}
    switches: {"sw[1-2]": {role: leaf, platform: %s, ports: 4, port_name: "%s"}}
    cabling:
      - hosts: {nodes: "node[1-3]", nics: [rail0], leaf: sw1}
      - hosts: {nodes: node4, nics: [rail0], leaf: sw2}
"""
# What Oxidized or RANCID puts before a configuration.
HEADS = {
    "eos": "!RANCID-CONTENT-TYPE: arista\n!\n!Model: DCS-7060DX5-64S\n!\n",
    "nxos": '! Cisco Nexus Operating System (NX-OS) Software\n! NAME: "Chassis"\n',
    "junos": "# Hostname: sw1\n# Model: qfx5240-64od\n",
    "sonic": "# SONiC Software Version: SONiC.202411\n",
    "cumulus": "",
}


def site_with(folder, platform):
    return write_tree(folder / "site", {"intent/site.yml": INTENT % (platform, PORT_NAMES[platform])})


def saved(bench):
    return HEADS[bench.platform.name] + Direct(bench).run(bench.platform.dialect.running).stdout


def applied(platform):
    bench = Bench(platform)
    bench.apply()
    return bench


def drift(site, *paths):
    workspace = Workspace(site, files=paths)
    return run_checks(workspace, workspace.scope(), since=None, keep_all=False)[1]


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_saved_configuration_is_judged_as_the_switch_would_be(tmp_path, platform):
    site, bench, path = site_with(tmp_path, platform), applied(platform), tmp_path / "backups/pod1/sw1.example.net"
    write_tree(tmp_path / "backups", {"pod1/sw1.example.net": saved(bench), "firewall": "config x\n", ".git/sw2": ""})
    report = drift(site, tmp_path / "backups")
    assert (report.status, report.findings) == (Status.PASS, ())
    assert inspect_file(path).summary["platform"] == platform
    nodes = preflight(Workspace(site, files=[path]), Job()).extra
    assert (nodes["fit"], nodes["unknown"]) == ("node[1-3]", "node4")
    bench.spoil("pfc")
    path.write_text(saved(bench))
    assert {(each.check, str(each.subject)) for each in drift(site, path).findings} == {
        ("switch.qos", f"sw1:{bench.ports[0]}")
    }
    workspace = Workspace(site, files=[path])
    proposal, facts = propose(workspace, workspace.scope(), (), False)
    assert ("pfc" in {change.setting for change in proposal.plan.changes}, proposal.plan.unknown) == (True, ())
    assert "password" not in repr(facts.snapshot)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_sheet_and_configurations_import_to_a_site_that_they_pass(tmp_path, platform):
    bench = applied(platform)
    rows = "".join(f"node{n},eth0,sw1,{port}\n" for n, port in enumerate(bench.ports[:3]))
    write_tree(tmp_path, {"cables.csv": f"a_device,a_port,b_device,b_port\n{rows}", "sw1.cfg": saved(bench)})
    result = import_site(Workspace(tmp_path), [tmp_path / "cables.csv", tmp_path / "sw1.cfg"])
    fabric = Workspace(tmp_path).site.fabrics["compute"]
    assert (result["outliers"], fabric.switches["sw1"].platform, fabric.qos.priority) == ([], platform, 3)
    assert drift(tmp_path, tmp_path / "sw1.cfg").status is Status.PASS


def test_the_host_name_outranks_the_name_of_the_file(tmp_path):
    site, text = site_with(tmp_path, "eos"), saved(Bench("eos"))
    write_tree(tmp_path, {"a/sw2.cfg": text, "b/SW2.cfg": text.replace("hostname sw1", "hostname localhost")})
    for folder, owner in (("a", "sw1"), ("b", "sw2")):
        assert {each.subject.device for each in drift(site, tmp_path / folder).findings} == {owner}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("sw1", lambda: saved(Bench("eos")).rpartition("interface Ethernet3")[0], "cut short"),
        ("sw1", lambda: saved(Bench("junos")), "of junos, and intent gives sw1 `platform: eos`"),
        ("sw1", lambda: "", "is empty"),
        ("sw1", lambda: "\n###### THE HOSTNAME ######\nsw1\n", "cumulus_use_nvue"),
        ("core9", lambda: saved(Bench("eos")).replace("sw1", "core9"), "no switch in intent|no file here"),
    ],
)
def test_a_truncated_or_foreign_configuration_is_refused(tmp_path, name, text, cause):
    site, folder = site_with(tmp_path, "eos"), write_tree(tmp_path / "backups", {name: text()})
    for path in (folder, folder / name):
        with pytest.raises(InputError, match=cause):
            drift(site, path)


def test_junos_is_read_after_oxidized_has_removed_a_key(tmp_path):
    text = "system {\n    host-name sw1;\n    root-authentication {\n        <secret removed>\n    }\n}\n"
    text += "interfaces {\n    et-0/0/1 {\n        mtu 9216;\n    }\n}\n"
    path = write_tree(tmp_path, {"10.0.0.1": text}) / "10.0.0.1"
    assert {each.subject.device for each in drift(site_with(tmp_path, "junos"), path).findings} == {"sw1"}
    assert inspect_file(path).summary["ports"] == 1
