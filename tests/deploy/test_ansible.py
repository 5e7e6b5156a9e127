"""The wrapper against real Ansible. Its one role writes only into the test's folder, over a local connection."""

import json
import signal
import sys

import pytest

from fabricops.deploy.ansible import run_role
from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.failures import DevicesFailed
from fabricops.model.inventory import Connection, Inventory

TASKS = """
- name: Refuse
  ansible.builtin.fail: {msg: no such kernel}
  when: refuse | default(false)
- name: Report
  ansible.builtin.set_stats:
    per_host: true
    data:
      seen: "{{ given | to_json }}"
      checking: "{{ lookup('env', 'ANSIBLE_HOST_KEY_CHECKING') }}"
"""


@pytest.fixture
def inventory(tmp_path, monkeypatch):
    (tmp_path / "roles/echo/tasks").mkdir(parents=True)
    (tmp_path / "roles/echo/tasks/main.yml").write_text(TASKS)
    monkeypatch.setenv("ANSIBLE_ROLES_PATH", str(tmp_path / "roles"))
    (tmp_path / "hosts.ini").write_text(
        f"a\nb given=inventory\nc refuse=True\n[all:vars]\nansible_connection=local\nvault_key=s3cret\n"
        f"ansible_python_interpreter={sys.executable}\n"
    )
    connections = {name: Connection(name, name, local=True) for name in ("a", "b", "c", "ghost")}
    connections["bundle"] = Connection("bundle", "bundle", root=str(tmp_path))
    return Inventory(str(tmp_path), (str(tmp_path / "hosts.ini"),), connections)


def test_each_host_gets_its_values_untouched_and_secrets_by_name(inventory):
    handler = signal.getsignal(signal.SIGINT)
    values = ["{{ 7*7 }}", "{% x", "{a: b}", "0x0010", "28.40", "off", "", 3, None, {"k": "{{ vault_key }}"}]
    results = run_role(inventory, "echo", {"a": {"given": values}, "b": {"given": {"secret": "vault_key"}}})
    assert json.loads(results["a"]["seen"]) == values
    assert json.loads(results["b"]["seen"]) == "s3cret"
    assert results["a"]["checking"] == "True"
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_failed_host_and_one_that_ansible_never_ran_are_named(inventory):
    with pytest.raises(DevicesFailed) as caught:
        run_role(inventory, "echo", {name: {"given": 1} for name in ("a", "c", "ghost")})
    assert set(caught.value.reasons) == {"c", "ghost"}
    assert "no such kernel" in caught.value.reasons["c"]


def test_an_early_error_is_told(inventory):
    with pytest.raises(FabricopsError, match="'absent' was not found"):
        run_role(inventory, "absent", {"a": {}})


def test_no_role_runs_on_a_folder(inventory):
    with pytest.raises(DevicesFailed, match="bundle: it is a folder"):
        run_role(inventory, "echo", {"a": {}, "bundle": {}})


def test_a_secret_is_only_a_name(inventory):
    with pytest.raises(InputError, match="not the name of an inventory variable"):
        run_role(inventory, "echo", {"a": {"given": {"secret": "a + b"}}})
