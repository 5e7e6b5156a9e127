"""`apply`, `plan` and `drift` against real OpenSM. The tests share one lab; the last leaves a vault in it."""

import gzip
import re
import subprocess
from contextlib import contextmanager

import pytest

from fabricops.deploy.ansible import run_role
from fabricops.infiniband.opensm.rendering import variables
from fabricops.lab.managers import ask, port_at
from fabricops.model.failures import DevicesFailed
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab, wait_for
from tests.support.tools import require

pytestmark = [pytest.mark.lab, pytest.mark.slow]

MANAGERS = ("sm1", "sm2")
PARTITIONS, OPTIONS = "/etc/opensm/partitions.conf", "/etc/opensm/opensm.conf"
ONLY = ("--only", "subnet-manager")
ANYTHING = ("--allow", "disruptive", "--assume-idle")


def run(lab, *arguments):
    return fabricops(*arguments, "--site", lab.folder)


def apply(lab, *arguments, status=0):
    done = run(lab, "apply", "--yes", *arguments)
    assert done.status == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def changes(lab, *arguments):
    plan = run(lab, "plan", "--format", "json", *ONLY, *arguments).json
    return {(each["subject"], each["setting"]): each for each in plan["changes"]}


def alarms(lab, *arguments):
    return run(lab, "drift", "--format", "json", *arguments).findings("fail", "unknown")


def edit(lab, old, new):
    path = lab.folder / "intent/fabric.yml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@contextmanager
def edited(lab, old, new):
    edit(lab, old, new)
    try:
        yield
    finally:
        edit(lab, new, old)


def smpquery(lab, table, end):
    return ask(lab, "sm1:ib0", "smpquery", "-G", table, hex(port_at(lab, end)["guid"]))


def pkeys(lab, end):
    return set(re.findall(r"0x[0-9a-f]{4}\b", smpquery(lab, "pkeys", end))) - {"0x0000"}


def roles(lab):
    return ["".join(re.findall(r"SMINFO_(\w+)", ask(lab, f"{host}:ib0", "sminfo", "-D", "0"))) for host in MANAGERS]


def started(lab):
    """When each manager's process started, on the clock that they share."""
    show = "systemctl show --value --property=ExecMainStartTimestampMonotonic opensm"
    return [int(lab.must(host, show)) for host in MANAGERS]


@pytest.fixture(scope="module")
def lab():
    with running_lab("infiniband", "full") as lab:
        assert not lab.path("sm1", "/usr/sbin/opensm").exists()
        assert "INIT" in lab.must("gpu001", "cat /sys/class/infiniband/mlx5_0/ports/1/state")
        assert ("sm.master", "compute") in alarms(lab)
        apply(lab, *ANYTHING)
        yield lab


def test_from_factory_state_apply_brings_up_a_master_and_a_standby(lab):
    assert roles(lab) == ["MASTER", "STANDBY"]
    assert pkeys(lab, "gpu001:rail0") == pkeys(lab, "gpu002:rail1") == {"0x7fff", "0x8010"}
    assert pkeys(lab, "gpu004:rail1") == {"0x7fff", "0x8020"}
    assert "| 0| 1| 0| 0|" in smpquery(lab, "sl2vl", "gpu003:rail0")
    assert re.search(
        r"Low.*\nVL +: \|0x0 \|0x1 \|.*\nWEIGHT: \|0xC0\|0x40\|0x0 ", smpquery(lab, "vlarb", "gpu003:rail0")
    )
    assert run(lab, "plan", "--format", "json").json["changes"] == []
    assert run(lab, "drift").status == 0


def test_with_the_master_killed_the_standby_takes_over_and_drift_says_so(lab):
    with faulted(lab, "sm-master-killed"):
        assert roles(lab) == ["", "MASTER"]
        drift = run(lab, "drift", "--format", "json")
        [finding] = [each for each in drift.json["findings"] if each["status"] != "warn"]
        assert (drift.status, finding["check"], finding["subject"]) == (1, "sm.master", "sm1")
        assert finding["observed"] == "the standby sm2 has taken over"
        assert pkeys(lab, "gpu001:rail0") == {"0x7fff", "0x8010"}
        assert run(lab, "preflight").status == 0
    assert roles(lab) == ["MASTER", "STANDBY"]


def test_a_master_that_crashes_is_started_again(lab):
    before = started(lab)
    lab.must("sm1", "systemctl kill --signal=KILL opensm")
    wait_for("a new master", lambda: started(lab)[0] > before[0] and roles(lab) == ["MASTER", "STANDBY"])
    assert alarms(lab) == []


def test_a_new_member_list_is_reloaded_standby_first_and_a_loss_needs_leave(lab):
    before = started(lab)
    edit(lab, 'full: "gpu[003-004]"', 'full: "gpu[002,004]"')
    change = changes(lab)["sm1", "partition team-b"]
    assert change["detail"] == "would gain full access: gpu002; would lose access: gpu003"
    assert (change["impact"], change["affects"]) == ("disruptive", "gpu003")
    apply(lab, *ONLY, status=1)
    assert pkeys(lab, "gpu003:rail0") == {"0x7fff", "0x8020"}

    apply(lab, *ONLY, *ANYTHING)
    assert pkeys(lab, "gpu003:rail0") == {"0x7fff"}
    assert pkeys(lab, "gpu002:rail1") == {"0x7fff", "0x8010", "0x8020"}
    assert started(lab) == before
    master, standby = (lab.path(host, PARTITIONS).stat().st_mtime for host in MANAGERS)
    assert standby < master
    assert alarms(lab) == []


def test_a_finished_run_can_be_rolled_back(lab):
    before = [lab.path(host, PARTITIONS).read_text() for host in MANAGERS]
    with edited(lab, "      team-b:", '      trial: {pkey: "0x0050", full: gpu001}\n      team-b:'):
        apply(lab, *ONLY)
        assert "0x8050" in pkeys(lab, "gpu001:rail1")
        apply(lab, "--rollback", *ANYTHING)
    assert "0x8050" not in pkeys(lab, "gpu001:rail1")
    assert [lab.path(host, PARTITIONS).read_text() for host in MANAGERS] == before


def test_a_new_subnet_prefix_restarts_the_standby_and_then_the_master(lab):
    """The hazards auto-both-sms-restarted and auto-sm-reload-assumed."""
    before = started(lab)
    edit(lab, "      routing:", '      subnet_prefix: "0xfe80000000000007"\n      routing:')
    change = changes(lab)["sm1", "subnet_prefix"]
    assert (change["impact"], change["detail"]) == ("disruptive", "apply restarts OpenSM")
    apply(lab, *ONLY, *ANYTHING)
    master, standby = started(lab)
    assert max(before) < standby < master
    assert "0xfe80000000000007" in smpquery(lab, "portinfo", "gpu004:rail1")
    assert roles(lab) == ["MASTER", "STANDBY"]
    assert alarms(lab) == []


def test_an_engine_that_rejects_the_subnet_is_taken_back_on_both_managers(lab):
    before = [lab.path(host, OPTIONS).read_text() for host in MANAGERS]
    with edited(lab, "routing: [ftree, updn]", "routing: [torus-2QoS]"):
        said = apply(lab, *ONLY, *ANYTHING, status=1)
    assert "torus-2QoS rejects this subnet, and OpenSM fell back to minhop" in " ".join(said.split())
    assert [lab.path(host, OPTIONS).read_text() for host in MANAGERS] == before
    assert roles(lab) == ["MASTER", "STANDBY"]
    assert alarms(lab) == []


def test_a_partition_file_that_does_not_parse_never_reaches_a_manager(lab):
    good, workspace = lab.path("sm1", PARTITIONS).read_text(), Workspace(lab.folder)
    given = variables(workspace.site)["sm1"]
    given["opensm_instances"][0]["partitions"] = good.replace("SELF=full;", "SELF=full")
    with pytest.raises(DevicesFailed, match="would open the whole fabric"):
        run_role(workspace.inventory, "opensm", {"sm1": given})
    assert lab.path("sm1", PARTITIONS).read_text() == good

    # Broken by hand: the unit neither reloads nor starts with it. The standby's, which no sweep reads meanwhile.
    lab.write_file("sm2", PARTITIONS, good + "late=0x0070 ALL;\n")
    assert lab.run("sm2", "systemctl reload opensm").status != 0
    assert alarms(lab) == [("sm.partition-file", "sm2")]
    assert lab.run("sm2", "systemctl restart opensm").status != 0
    assert roles(lab) == ["MASTER", ""]
    apply(lab, *ONLY, *ANYTHING)
    assert lab.path("sm2", PARTITIONS).read_text() == good
    assert roles(lab) == ["MASTER", "STANDBY"]


def test_what_intent_does_not_declare_stays_until_it_is_pruned(lab):
    guest = f"guest=0x0070: {port_at(lab, 'gpu001:rail0')['guid']:#x}=full;\n"
    lab.write_file("sm1", PARTITIONS, lab.path("sm1", PARTITIONS).read_text() + guest)
    lab.write_file("sm1", OPTIONS, lab.path("sm1", OPTIONS).read_text() + "max_wire_smps 8\n")
    lab.must("sm1", "systemctl reload opensm")
    wait_for("the guest's key", lambda: "0x8070" in pkeys(lab, "gpu001:rail0"))
    assert alarms(lab) == [("sm.options", "sm1"), ("sm.partitions", "sm1")]

    edit(lab, "      team-b:", '      team-c: {pkey: "0x0030", full: gpu001}\n      team-b:')
    assert "--prune" in apply(lab, *ONLY, status=1)
    assert pkeys(lab, "gpu001:rail0") == {"0x7fff", "0x8010", "0x8030", "0x8070"}

    assert changes(lab, "--prune")["sm1", "partition 0x0070"]["detail"] == "would lose access: gpu001:rail0"
    apply(lab, *ONLY, *ANYTHING, "--prune")
    assert pkeys(lab, "gpu001:rail0") == {"0x7fff", "0x8010", "0x8030"}
    assert "max_wire_smps 4\n" in lab.path("sm1", OPTIONS).read_text()
    assert alarms(lab) == []


def test_keys_from_the_vault_reach_opensm_conf_and_nothing_else(lab, tmp_path, monkeypatch):
    keys = {"m_key": 0x5EC2E7A1B2C3D401, "sm_key": 0x5EC2E7A1B2C3D402, "sa_key": 0x5EC2E7A1B2C3D403}
    vault, password, out = lab.folder / "group_vars/all/vault.yml", tmp_path / "password", tmp_path / "out"
    vault.parent.mkdir(parents=True, exist_ok=True)
    vault.write_text("".join(f'vault_{name}: "{key:#x}"\n' for name, key in keys.items()))
    password.write_text("open sesame\n")
    unlock = ("--vault-password-file", password)
    subprocess.run([require("ansible-vault"), "encrypt", *unlock, vault], check=True, input="", capture_output=True)
    edit(
        lab, "      routing:", f"      keys: {{{', '.join(f'{name}: vault_{name}' for name in keys)}}}\n      routing:"
    )
    out.mkdir()
    monkeypatch.setenv("ANSIBLE_LOG_PATH", str(out / "ansible.log"))

    said = [run(lab, "plan", *ONLY, *unlock, "--save", out / "plan.json").stdout]
    assert "sm_key: another value -> the value of vault_sm_key" in said[0]
    said.append(apply(lab, *ONLY, *ANYTHING, *unlock))
    assert roles(lab) == ["MASTER", "STANDBY"]
    drift = run(lab, "drift", *unlock, "--all", "--format", "json")
    assert drift.findings("fail", "unknown") == []
    assert run(lab, "collect", *unlock, "--output", out / "snapshot.json").status == 0
    assert run(lab, "render", "--output", out / "rendered").status == 0

    said += [drift.stdout, drift.stderr]
    for host in MANAGERS:
        assert f"sm_key {keys['sm_key']:#x}\n" in lab.path(host, OPTIONS).read_text()
        readable = "find /etc/opensm /run/opensm /var/lib/fabricops /var/log /tmp /root/.ansible -type f -perm -o=r"
        said.append(lab.run(host, f"journalctl -o verbose; ps -eo args; {readable} | xargs strings").stdout)
        assert "OpenSM" in said[-1]
    for path in (path for top in (out, lab.folder / ".fabricops") for path in top.rglob("*") if path.is_file()):
        data = path.read_bytes()
        said.append((gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode(errors="replace"))
    forms = "|".join(form for key in keys.values() for form in (f"{key:x}", str(key)))
    assert [line for text in said for line in text.split("\n") if re.search(forms, line, re.I)] == []

    lab.must("sm2", f"sed -i 's/^sa_key .*/sa_key 0x7/' {OPTIONS}")
    assert alarms(lab, *unlock) == [("sm.options", "sm2")]
    lab.must("sm2", f"sed -i 's/^sa_key .*/sa_key {keys['sa_key']:#x}/' {OPTIONS}")
