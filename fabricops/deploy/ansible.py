"""Running a role, or a few tasks, through ansible-runner."""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.failures import DevicesFailed
from fabricops.model.inventory import Inventory
from fabricops.system.process import tool_path
from fabricops.system.remote import shared_connections
from fabricops.system.resources import resource

Variables = Mapping[str, Mapping[str, Any]]

_MOST_FORKS = 50
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")

# Ansible outlives a killed parent. It holds this lock to its end, and the next run waits for it.
_HOLD_LOCK = """
import fcntl, os, sys
lock = os.open(sys.argv[1], os.O_RDONLY | os.O_CREAT, 0o666)
fcntl.flock(lock, fcntl.LOCK_SH)
os.set_inheritable(lock, True)
if os.getppid() == int(sys.argv[2]):
    os.execvp(sys.argv[3], sys.argv[3:])
"""


class _Literal(str):
    """Text that Ansible must never take for a template."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(_Literal, lambda dumper, text: dumper.represent_scalar("!unsafe", str(text), style='"'))


def _protected(value: Any) -> Any:
    if isinstance(value, str):
        # Ansible retypes `!unsafe "10"`, and only text with a brace can be a template.
        return _Literal(value) if "{" in value or value.startswith("#jinja2") else str(value)
    if isinstance(value, Mapping):
        if set(value) == {"secret"}:
            if not _VARIABLE.fullmatch(str(value["secret"])):
                raise InputError(f"'{value['secret']}' is not the name of an inventory variable")
            return "{{ " + value["secret"] + " }}"
        return {key: _protected(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_protected(item) for item in value]
    return value


def run_role(
    inventory: Inventory,
    role: str,
    variables: Variables,
    *,
    tasks_from: str = "main",
    timeout_s: float = 1800,
    lock: Path | None = None,
) -> dict[str, dict[str, Any]]:
    """Run a role of playbooks/roles on exactly the hosts that `variables` names, each with its own variables.

    No text in them is templated. `{"secret": NAME}` stands for the inventory variable NAME; a task that uses it needs
    `no_log`. No facts are gathered. The result is what each host gave to `set_stats` with `per_host`. Raises
    DevicesFailed unless every host ran to the end.
    """
    task = {"name": role, "ansible.builtin.import_role": {"name": role, "tasks_from": tasks_from}}
    return run_tasks(inventory, [task], variables, timeout_s=timeout_s, lock=lock)


def run_tasks(
    inventory: Inventory,
    tasks: list[dict[str, Any]],
    variables: Variables,
    *,
    timeout_s: float,
    lock: Path | None = None,
) -> dict[str, dict[str, Any]]:
    """As `run_role`. The tasks are trusted, so they must hold no text from intent or from a device."""
    if not variables:
        return {}
    _require_real_hosts(inventory, variables)
    with tempfile.TemporaryDirectory(prefix="fabricops-") as private, shared_connections() as sockets:
        folder = Path(private)
        arguments = _write_play(folder, inventory, tasks, variables)
        events = _Events()
        status = _run(folder, inventory, arguments, sockets, events, min(len(variables), _MOST_FORKS), timeout_s, lock)
    if status == "timeout":
        raise FabricopsError(f"Ansible did not finish within {timeout_s:g} s, at the task '{events.task}'")
    if events.stats is None:
        raise FabricopsError(f"Ansible stopped: {events.last_words()}")
    if faults := {host: fault for host in variables if (fault := events.fault(inventory.listed(host)))}:
        raise DevicesFailed(faults)
    return {host: events.results.get(inventory.listed(host), {}) for host in variables}


def _require_real_hosts(inventory: Inventory, hosts: Variables) -> None:
    faults = {}
    for host in hosts:
        connection = inventory.connections.get(host)
        if connection is None or "/" in host:
            faults[host] = "it is not in the inventory"
        elif connection.root:
            faults[host] = "it is a folder on this machine (`fabricops_root` or --root), on which no role runs"
    if faults:
        raise DevicesFailed(faults)


def _write_play(folder: Path, inventory: Inventory, tasks: list[dict[str, Any]], variables: Variables) -> list[str]:
    """Variables go beside the playbook, where they outrank the inventory's and stay off the command line."""

    def write(name: str, document: object) -> None:
        (folder / name).write_text(yaml.dump(document, Dumper=_Dumper, sort_keys=False), encoding="utf-8")

    (folder / "host_vars").mkdir()
    for host, values in variables.items():
        write(f"host_vars/{inventory.listed(host)}.yml", {name: _protected(value) for name, value in values.items()})
    write("play.yml", [{"name": "fabricops", "hosts": "all", "gather_facts": False, "tasks": tasks}])
    (folder / "limit").write_text("\n".join(map(inventory.listed, variables)) + "\n", encoding="utf-8")
    arguments = [*inventory.ansible_args, "--limit", f"@{folder / 'limit'}"]
    if not inventory.sources:
        local = [host for host in variables if inventory.connections[host].local]
        write("local.yml", {"all": {"hosts": {host: {"ansible_connection": "local"} for host in local}}})
        arguments += ["-i", str(folder / "local.yml")]
    return arguments


def _environment(sockets: str) -> dict[str, str]:
    roles = [str(resource("playbooks", "roles")), *filter(None, [os.environ.get("ANSIBLE_ROLES_PATH")])]
    return {
        "PATH": tool_path(),
        "ANSIBLE_HOST_KEY_CHECKING": "True",  # ansible-runner would switch it off
        "ANSIBLE_INVENTORY_UNPARSED_FAILED": "True",
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "True",
        "ANSIBLE_ROLES_PATH": os.pathsep.join(roles),
        "ANSIBLE_SSH_CONTROL_PATH_DIR": sockets,
        "ANSIBLE_PIPELINING": os.environ.get("ANSIBLE_PIPELINING", "True"),
        "ANSIBLE_NOCOLOR": "True",
        "ANSIBLE_FORCE_COLOR": "False",
    }


def _run(
    folder: Path,
    inventory: Inventory,
    arguments: list[str],
    sockets: str,
    events: _Events,
    forks: int,
    timeout_s: float,
    lock: Path | None,
) -> str:
    import ansible_runner

    def forget_environment(status: dict[str, Any], runner_config: Any) -> None:
        Path(runner_config.artifact_dir, "command").unlink(missing_ok=True)

    runner = ansible_runner.interface.init_runner(
        private_data_dir=str(folder),
        project_dir=inventory.folder if os.path.isdir(inventory.folder) else str(folder),
        playbook=str(folder / "play.yml"),
        cmdline=shlex.join(arguments),
        envvars=_environment(sockets),
        forks=forks,
        timeout=max(1, round(timeout_s)),
        settings={"pexpect_timeout": 1, "suppress_output_file": True},
        suppress_env_files=True,
        quiet=True,
        event_handler=events.take,
        status_handler=forget_environment,
        cancel_callback=lambda: False,  # without one, it takes over SIGINT and SIGTERM for good
    )
    runner.config.suppress_output_file = True
    runner.config.pexpect_timeout = 1
    holder = [sys.executable, "-I", "-S", "-c", _HOLD_LOCK, str(lock or folder / "lock"), str(os.getpid())]
    runner.config.command = [*holder, *runner.config.command]
    return str(runner.run()[0])


class _Events:
    """What matters of a run's events. None is written to disk."""

    def __init__(self) -> None:
        self.task = ""
        self.stats: dict[str, Any] | None = None
        self.results: dict[str, dict[str, Any]] = {}
        self._failures: dict[str, list[str]] = {}
        self._output: list[str] = []

    def take(self, event: dict[str, Any]) -> bool:
        kind, data = event.get("event"), event.get("event_data", {})
        result = data.get("res") or {}
        if kind == "playbook_on_task_start":
            self.task = data.get("task", "")
        elif kind == "playbook_on_stats":
            self.stats = data
        elif kind == "runner_on_unreachable":
            self._failures.setdefault(data["host"], []).append(f"unreachable: {_said(result)}")
        elif kind == "runner_on_failed" and not data.get("ignore_errors"):
            self._failures.setdefault(data["host"], []).append(f"{data.get('task')}: {_said(result)}")
        elif kind == "runner_on_ok" and "ansible_stats" in result:
            self.results.setdefault(data["host"], {}).update(result["ansible_stats"].get("data", {}))
        elif kind in ("verbose", "error") and event.get("stdout", "").strip():
            self._output.append(_COLOUR.sub("", event["stdout"]).strip())
        return False

    def last_words(self) -> str:
        errors = [line for line in self._output if "ERROR" in line]
        return " ".join(" ".join(errors or self._output[-3:] or ["it printed nothing"]).split())[:600]

    def fault(self, host: str) -> str | None:
        stats = self.stats or {}
        if (stats.get("failures") or {}).get(host) or (stats.get("dark") or {}).get(host):
            return "; then ".join(self._failures.get(host, [])[-2:]) or self.last_words()
        return (
            None if host in (stats.get("processed") or {}) else "Ansible ran nothing on it: it is not in the inventory"
        )


def _said(result: Mapping[str, Any]) -> str:
    if "censored" in result:
        return "it failed, and its output is hidden because it may hold a secret"
    failed = next((item for item in result.get("results", ()) if isinstance(item, dict) and item.get("failed")), None)
    if failed:
        return _said(failed)
    output = result.get("stderr") or result.get("module_stderr") or result.get("stdout") or ""
    return " ".join(f"{result.get('msg', '')} {str(output)[-400:]}".split())[:800] or "it failed"
