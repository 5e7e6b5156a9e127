"""Inventories, read by the real Ansible programs."""

import subprocess

import pytest

from fabricops.intent.ansible_config import config_stamp
from fabricops.intent.inventory import find_sources, load_inventory, overrules_environment, read_variables
from fabricops.model.errors import InputError
from fabricops.system.ssh import complaint, host_argv, with_unused_secrets
from tests.support.sites import write_tree

HOSTS = "[gpu]\ngpu[01:02]\ngpu03 ansible_host=192.0.2.3 ansible_port=2222\n"


def load(folder, *vault_args):
    return load_inventory(folder, find_sources(folder), vault_args, folder / ".fabricops")


def test_ranges_group_vars_and_ansible_cfg_decide_the_connection(tmp_path):
    files = {
        "hosts.ini": HOSTS,
        "group_vars/gpu.yml": "ansible_become: true\nansible_ssh_private_key_file: keys/id\n",
        "host_vars/gpu02.yml": "ansible_user: two\n",
        "ansible.cfg": "[defaults]\nremote_user = ops\n",
    }
    found = load(write_tree(tmp_path, files)).connections
    assert [(each.address, each.port, each.user) for each in found.values()] == [
        ("gpu01", None, "ops"),
        ("gpu02", None, "two"),
        ("192.0.2.3", 2222, "ops"),
    ]
    assert found["gpu01"].become
    assert found["gpu01"].key_file == str(tmp_path / "keys/id")


def test_the_cache_serves_until_a_file_changes(tmp_path, monkeypatch):
    first = load(write_tree(tmp_path, {"hosts.ini": HOSTS}))
    with monkeypatch.context() as patch:
        patch.setattr("fabricops.intent.ansible_config.run", None)
        assert load(tmp_path) == first
    write_tree(tmp_path, {"group_vars/all.yml": "ansible_user: new\n"})
    assert load(tmp_path).connections["gpu01"].user == "new"


def test_a_script_is_run_every_time(tmp_path):
    script = '#!/bin/sh\necho "{\\"gpu\\": [\\"$(cat "$(dirname "$0")/name")\\"], \\"_meta\\": {\\"hostvars\\": {}}}"\n'
    write_tree(tmp_path, {"hosts": script})
    (tmp_path / "hosts").chmod(0o755)
    for name in ("a", "b"):
        write_tree(tmp_path, {"name": name})
        assert list(load(tmp_path).connections) == [name]


def test_the_vault_and_templates_are_resolved_and_never_cached(tmp_path):
    files = {
        "hosts.ini": "[gpu]\ngpu01\n",
        "group_vars/gpu/plain.yml": "ansible_host: '{{ inventory_hostname }}.{{ domain }}'\n",
        "group_vars/gpu/vault.yml": "domain: cluster.test\nsm_key: hunter2-in-vault\n",
        "password": "open sesame\n",
    }
    write_tree(tmp_path, files)
    flags = ("--vault-password-file", str(tmp_path / "password"))
    subprocess.run(
        ["ansible-vault", "encrypt", *flags, tmp_path / "group_vars/gpu/vault.yml"],
        check=True,
        input=b"",
        capture_output=True,
    )
    with pytest.raises(InputError, match="Give --vault-password-file"):
        load(tmp_path)
    inventory = load(tmp_path, *flags)
    assert inventory.connections["gpu01"].address == "gpu01.cluster.test"
    assert read_variables(inventory, ["gpu01"], ["sm_key", "unset"]) == {"gpu01": {"sm_key": "hunter2-in-vault"}}
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_broken_inventory_is_no_empty_one(tmp_path):
    with pytest.raises(InputError, match="Ansible cannot read the inventory"):
        load(write_tree(tmp_path, {"hosts.yml": "all:\n  hosts: [unclosed\n"}))
    with pytest.raises(InputError, match="does not exist"):
        find_sources(tmp_path, [tmp_path / "missing.ini"])


def test_ansibles_own_configuration_is_asked_for_and_unusable_logins_are_named(tmp_path, monkeypatch):
    hosts = "a\nb ansible_become_method=su\nc ansible_connection=winrm\nd ansible_password=hunter2 ansible_user=d\n"
    config = "[defaults]\nprivate_key_file = $KEYS/id\n[privilege_escalation]\nbecome = yes\nbecome_method = doas\n"
    write_tree(tmp_path, {"elsewhere.ini": hosts, "ansible.cfg": config})
    environment = {"KEYS": "/keys", "ANSIBLE_REMOTE_USER": "ops", "ANSIBLE_SUDO_PASS": "hunter2"}
    for name, value in {**environment, "ANSIBLE_INVENTORY": str(tmp_path / "elsewhere.ini")}.items():
        monkeypatch.setenv(name, value)
    found = load(tmp_path).connections
    assert host_argv(found["a"], ["id"], 5)[-7:] == ["-l", "ops", "-i", "/keys/id", "--", "a", "doas -n -- id"]
    for host, named in (("b", "become_method: su"), ("c", "ansible_connection: winrm")):
        with pytest.raises(InputError, match=named):
            host_argv(found[host], ["id"], 5)
    assert found["d"].user == "d"
    assert not overrules_environment(tmp_path, find_sources(tmp_path))
    assert overrules_environment(tmp_path, find_sources(write_tree(tmp_path, {"hosts.ini": "e"})))
    assert "does not use ansible_password" in with_unused_secrets(found["d"], "d@d: Permission denied (publickey).")
    assert with_unused_secrets(found["d"], "Connection refused") == "Connection refused"
    assert not any(b"hunter2" in path.read_bytes() for path in (tmp_path / ".fabricops").iterdir())


def test_the_configuration_is_asked_for_again_when_a_variable_that_it_uses_changes(tmp_path, monkeypatch):
    write_tree(tmp_path, {"ansible.cfg": "[defaults]\nprivate_key_file = ${KEYS}/id\n"})
    stamps = set()
    for name, value in (("KEYS", "/a"), ("KEYS", "/b"), ("ANSIBLE_PRIVATE_KEY_FILE", "/c"), ("UNRELATED", "x")):
        monkeypatch.setenv(name, value)
        stamps.add(config_stamp(tmp_path))
    assert len(stamps) == 3


def test_only_the_devices_of_intent_are_resolved_under_its_names(tmp_path):
    hosts = 'gpu1.site.example ansible_user="{{ inventory_hostname[:4] }}"\nprinter ansible_host="{{ nowhere }}"\n'
    sources = find_sources(write_tree(tmp_path, {"hosts.ini": hosts}))
    inventory = load_inventory(tmp_path, sources, devices=["gpu1"])
    [(name, connection)] = inventory.connections.items()
    assert (name, connection.address, connection.user) == ("gpu1", "gpu1.site.example", "gpu1")
    assert inventory.listed("gpu1") == "gpu1.site.example"
    with pytest.raises(InputError, match=r"the inventory for printer: .*'nowhere' is undefined"):
        load_inventory(tmp_path, sources)


@pytest.mark.parametrize(
    "cause", ["sudo: a password is required", "bash: line 1: python3: command not found", "Python 3.9 is needed"]
)
def test_what_a_shell_prints_on_logout_hides_no_cause(cause):
    assert complaint("\n".join(["Welcome", cause, *(f"goodbye {number}" for number in range(9))])) == cause
