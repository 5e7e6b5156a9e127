"""The real commands, through Nornir and Netmiko, against the lab's five switches."""

import gzip
import re
import shutil

import paramiko
import pytest
import yaml

from fabricops.lab.switches import rack
from fabricops.lab.switches.emulator import SECRET, emulator_of
from fabricops.switches.platform import platform_named, platform_names
from tests.support.cli import fabricops
from tests.support.lab import running_lab

pytestmark = pytest.mark.slow
APPLY = ("apply", "--yes", "--allow", "brief", "--only", "switch-qos")
ROLL_BACK = ("apply", "--rollback", "--yes", "--allow", "brief")
# The line after which the new configuration, or some of it, is in force.
_TAKES_EFFECT = r"apply --confirm \d|commit timer|HSET 'PORT_QOS_MAP|commit confirmed|priority-flow-control mode on"


@pytest.fixture(scope="module")
def _factory():
    with running_lab("roce") as lab:
        yield lab, {name: lab.load(rack.document(name)) for name in rack.emulated(lab)}


@pytest.fixture
def lab(_factory):
    """The example site, with every switch back in factory state."""
    lab, states = _factory
    for name, state in states.items():
        lab.save(rack.document(name), state)
    shutil.rmtree(lab.folder / ".fabricops" / "journal", ignore_errors=True)
    return lab


def run(lab, *arguments):
    return fabricops(*arguments, "--site", lab.folder)


def text_of(lab, name):
    with rack.console(lab, name) as emulator:
        return emulator.text()


def trouble(lab, name, **what):
    with rack.editing(lab, name) as state:
        state["trouble"] = what


def switch_of(lab, platform):
    return next(name for name, switch in lab.site.switches.items() if switch.platform == platform)


def test_five_platforms_go_from_factory_to_an_empty_plan_and_back(lab, tmp_path):
    factory = {name: text_of(lab, name) for name in lab.site.switches}
    assert {switch.platform for switch in lab.site.switches.values()} == set(platform_names())
    applied = run(lab, *APPLY, "--format", "json")
    assert applied.status == 0, applied.stdout
    assert applied.json["verify"]["counts"]["pass"] >= 2 * len(factory)
    plan = run(lab, "plan", "--format", "json").json
    assert plan["changes"] == plan["withheld"] == plan["unknown"] == []

    assert run(lab, "lab", "fault", "pfc-off-on-a-hop", "spine01:Ethernet1/3").status == 0
    traced = run(lab, "trace", "gpu001:rail0", "gpu002:rail1", "--format", "json")
    assert [subject for _, subject in traced.findings("fail")] == ["spine01:Ethernet1/3"]
    assert run(lab, "lab", "heal").status == 0

    assert run(lab, "collect", "--output", tmp_path / "snapshot.json").status == 0
    assert run(lab, "drift", "--snapshot", tmp_path / "snapshot.json").status == 0
    password = lab.load(rack.document("leaf01"))["password"]
    stored = [path.read_bytes() for top in (tmp_path, lab.folder / ".fabricops") for path in top.rglob("*.*")]
    stored = b"".join(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data for data in stored).decode("latin-1")
    assert all(SECRET in text for text in factory.values())
    assert "FABRICOPS" in stored
    assert SECRET not in stored
    assert password not in stored

    assert run(lab, *ROLL_BACK).status == 0
    assert {name: text_of(lab, name) for name in factory} == factory


@pytest.mark.parametrize("platform", platform_names())
def test_a_rejected_line_leaves_the_old_configuration(lab, platform):
    name = switch_of(lab, platform)
    old = text_of(lab, name)
    trouble(lab, name, reject_after=6)
    result = run(lab, *APPLY, "--switches", name)
    assert result.status == 1
    assert f"{name}: the switch refused" in result.stdout
    assert "were undone" in result.stdout
    assert text_of(lab, name) == old


@pytest.mark.parametrize("platform", platform_names())
def test_a_switch_that_is_lost_in_the_middle_of_a_change(lab, platform):
    name = switch_of(lab, platform)
    old = text_of(lab, name)
    trouble(lab, name, cut={"at": _TAKES_EFFECT, "after": True, "for_good": True})
    result = run(lab, *APPLY, "--switches", name)
    assert result.status == 1
    assert "the connection was lost" in result.stdout
    assert text_of(lab, name) != old
    trouble(lab, name, clock_ahead_s=3600)
    if not platform_named(platform).transaction.timed:
        assert ("switch.transaction", name) in run(lab, "drift", "--switches", name, "--format", "json").findings(
            "fail"
        )
        assert run(lab, *ROLL_BACK).status == 0
    assert text_of(lab, name) == old


def test_someone_elses_pending_change_stops_the_whole_run(lab):
    factory = {name: text_of(lab, name) for name in lab.site.switches}
    with rack.console(lab, "leaf02") as emulator:
        rack.type_in(emulator, emulator.pending_by_hand())
    result = run(lab, *APPLY)
    assert result.status == 1
    assert "leaf02: someone has the configuration session change-4711 open" in result.stdout + result.stderr
    assert {name: text_of(lab, name) for name in factory} == factory


def test_the_lines_are_shown_first_and_what_takes_a_port_down_needs_consent(lab):
    name = switch_of(lab, "junos")
    with rack.console(lab, name) as emulator:
        port = next(end for end in lab.links() if end.startswith(f"{name}:")).partition(":")[2]
        rack.type_in(emulator, emulator.by_hand("mtu", port))
        emulator.state["flaps"] = []
    only = ("--only", "switch-qos", "--switches", name)
    shown = run(lab, "plan", "--commands", *only).stdout
    assert f"Commands for {name}:\n" in shown
    assert f"\n  set interfaces {port} mtu 9216\n" in shown
    assert "it needs --allow disruptive" in run(lab, *APPLY, "--switches", name).stdout
    assert lab.load(rack.document(name))["flaps"] == []
    assert run(lab, "apply", *only, "--yes", "--allow", "disruptive", "--assume-idle").status == 0
    assert lab.load(rack.document(name))["flaps"] == [port]


def _errors(lab, *options):
    report = run(lab, "drift", "--switches", "leaf[01-03],spine[01-02]", "--format", "json", *options).json
    errors = {each["subject"]: each["evidence"] for each in report["findings"] if each["check"] == "device.reachable"}
    return errors, {each["device"] for each in report["findings"] if each["check"] == "switch.qos"}


def _inventory(lab, folder, **hosts):
    groups = yaml.safe_load((lab.folder / "hosts.yml").read_text())
    for name, variables in hosts.items():
        groups["switches"]["hosts"][name] |= variables
    (folder / "hosts.yml").write_text(yaml.safe_dump(groups))
    return "-i", folder / "hosts.yml"


def test_bad_keys_and_passwords_are_told_apart_and_the_others_carry_on(lab, tmp_path):
    doors, stranger = lab.load("switch-doors"), paramiko.ECDSAKey.generate()
    hashed = paramiko.HostKeys.hash_host(f"[127.0.0.1]:{doors['spine01']['port']}")
    (tmp_path / "keys").write_text(
        f"[127.0.0.1]:{doors['leaf02']['port']} {stranger.get_name()} {stranger.get_base64()}\n"
        f"{hashed} {doors['spine01']['key']}\n"
    )
    own_keys = {"ansible_ssh_common_args": f"-F /dev/null -o UserKnownHostsFile={tmp_path}/keys"}
    wrong = {"ansible_password": "not-the-password"}
    errors, compared = _errors(
        lab, *_inventory(lab, tmp_path, leaf01=own_keys, leaf02=own_keys, leaf03=wrong, spine01=own_keys)
    )
    assert "host key is unknown" in errors["leaf01"]
    assert "host key is not the one" in errors["leaf02"]
    assert errors["leaf03"] == f"the login as {emulator_of('sonic').user} failed: it refused the password"
    assert compared == {"spine01", "spine02"}


def test_hung_switches_hold_up_no_other(lab):
    trouble(lab, "leaf01", hang="login")
    trouble(lab, "leaf02", hang="show lldp")
    trouble(lab, "spine01", hang=".*")
    errors, compared = _errors(lab, "--timeout", "15")
    assert re.match("no answer within 15 s", errors["leaf01"])
    assert re.match("it stopped answering: `show lldp", errors["leaf02"])
    assert re.match("no answer within 15 s", errors["spine01"])
    assert compared == {"leaf03", "spine02"}
