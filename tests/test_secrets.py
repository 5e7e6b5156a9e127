"""Secrets planted in the vault, the environment and switches' configurations reach no output and no file."""

import gzip
import json
import re
import shlex
import sqlite3
import subprocess
import zlib
from contextlib import closing

import pytest
import yaml

from docs.generate import commands
from fabricops.lab.managers import ask
from fabricops.lab.switches import rack
from fabricops.lab.switches.emulator import SECRET
from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.tools import require

SM_KEY, VAULT_PASSWORD, TOKEN = 0x5EC2E7A1B2C3D402, "vault-pass-7Hq2", "env-token-9Zk4"
ETHERNET = """
version: 1
fabrics:
  storage:
    kind: roce
    mtu: 9000
    qos: {mode: pfc-only, dscp: 26, priority: 3}
    switches:
      tor1: {role: leaf, platform: eos, ports: 4, port_name: "Ethernet{n}/1"}
      tor2: {role: leaf, platform: cumulus, ports: 4, port_name: "swp{n}"}
    cabling:
      - hosts: {nodes: "filer[1-2]", nics: [eth0], leaf: tor1}
      - cable: {a: "tor1:4", b: "tor2:4"}
  compute:
    subnet_manager: {keys: {sm_key: vault_sm_key}}
node_types:
  filer:
    nics: {eth0: {pci: "0000:18:00.0", fabric: storage}}
nodes:
  "filer[1-2]": {type: filer}
"""
# The commands that must succeed come first; the others may lack traffic tools or figures here.
SUCCEEDING = """
init {out}/new
validate {live}
render --output {out}/rendered
plan {live} {areas} --save {out}/plan.json --format json
apply {out}/plan.json {live} --yes --allow disruptive --assume-idle
apply --status --format json
collect {live} --output {out}/snapshot.json.gz
import {live} --identities
trace filer1 filer2 {live} --all
topology routes {live} --fabric compute --format json
topology show --fabric compute
topology compare . . --fabric compute
topology export --fabric compute --format svg
explain sm.options
history add {out}/snapshot.json.gz
history gpu001 --format json
repairs {live} --format json
lab fault link-flap gpu001:rail0
lab heal
lab image MT_0000000223 20.39.1002
"""
OTHERS = """
verify {live} {areas} --all --report {out}/verify.xml
drift {live} --all --report {out}/d.json --report {out}/d.html --report {out}/d.csv --report {out}/d.prom
preflight {live} --all --since {out}/snapshot.json.gz --env-dir {out}/env --report {out}/preflight.md
import {live} --site {out}/imported -i hosts.yml
topology diff . {capture} --fabric compute
inspect {switch} --format json
inspect {manager} --format json
diagnose {manager} {switch} {live}
bench pairs {live} --nodes sm[1-2] --save {out}/pairs.json
bench incast {live} --nodes sm[1-2]
bench isolation {live} --nodes sm[1-2]
bench collective {live} --nodes sm[1-2]
bench scale {live} --nodes sm[1-2]
bench compare {out}/pairs.json {out}/pairs.json
apply --rollback {live} --yes --allow brief --switches tor[1-2]
"""


def contents(path):
    data = path.read_bytes()
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            data += b"".join(zlib.decompress(blob) for [blob] in db.execute("SELECT record FROM readings"))
    return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode(errors="replace")


def move_secrets_to_the_vault(lab, password_file):
    """Returns the switches' password."""
    inventory = yaml.safe_load((lab.folder / "hosts.yml").read_text())
    [password] = {each.pop("ansible_password") for each in inventory["switches"]["hosts"].values()}
    inventory["switches"]["vars"] = {"ansible_password": "{{ vault_password }}"}
    (lab.folder / "hosts.yml").write_text(yaml.safe_dump(inventory))
    vault = lab.folder / "group_vars/all/vault.yml"
    vault.parent.mkdir(parents=True, exist_ok=True)
    vault.write_text(json.dumps({"vault_password": password, "vault_sm_key": f"{SM_KEY:#x}"}))
    password_file.write_text(VAULT_PASSWORD)
    encrypt = [require("ansible-vault"), "encrypt", "--vault-password-file", password_file, vault]
    subprocess.run(encrypt, check=True, input="", capture_output=True)
    return password


def test_the_list_has_every_command_that_uses_a_site():
    listed = {name for name in commands() if re.search(rf"^{name}\b", SUCCEEDING + OTHERS, re.MULTILINE)}
    assert commands().keys() - listed == {"demo", "lab up", "lab down", "lab drill"}


@pytest.mark.slow
@pytest.mark.lab
def test_no_command_gives_a_secret_away(tmp_path):
    out, said = tmp_path / "out", {}
    (out / "temporary").mkdir(parents=True)
    env = {"API_TOKEN": TOKEN, "TMPDIR": str(out / "temporary"), "ANSIBLE_LOG_PATH": str(out / "ansible.log")}
    files = {name: tmp_path / name for name in ("capture", "switch", "manager")}
    words = {"out": out, "live": f"--vault-password-file {tmp_path}/password", **files}
    words["areas"] = "--only subnet-manager --only switch-qos"

    def run(line):
        result = fabricops(*shlex.split(line.format(**words)), cwd=lab.folder, env=env)
        said[line] = result.stdout + result.stderr
        return result.status

    with running_lab("infiniband", "full", files={"intent/storage.yml": ETHERNET}, boot=["sm1", "sm2"]) as lab:
        password = move_secrets_to_the_vault(lab, tmp_path / "password")
        for line in SUCCEEDING.strip().splitlines():
            assert run(line) == 0, f"{line}\n{said[line]}"
        with rack.console(lab, "tor1") as switch:
            files["switch"].write_text(switch.text())
        files["manager"].write_text(lab.path("sm1", "/etc/opensm/opensm.conf").read_text())
        files["capture"].write_text(ask(lab, "sm1:ib0", "ibnetdiscover"))
        assert SECRET in files["switch"].read_text()
        assert f"{SM_KEY:#x}" in files["manager"].read_text()
        for line in OTHERS.strip().splitlines():
            run(line)
            assert "Usage:" not in said[line]
        written = (path for top in (out, lab.folder / ".fabricops", lab.folder / "intent") for path in top.rglob("*"))
        said |= {str(path): contents(path) for path in written if path.is_file()}
    assert {str(out / name) for name in ("d.html", "verify.xml", "imported/intent/identities.yml")} <= said.keys()
    secrets = [f"{SM_KEY:x}", str(SM_KEY), VAULT_PASSWORD, TOKEN, SECRET, password]
    assert [(where, each) for where, text in said.items() for each in secrets if each.lower() in text.lower()] == []
