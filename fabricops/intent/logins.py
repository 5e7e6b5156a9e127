"""How to log in to a device, from Ansible's variables for it over Ansible's configuration."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fabricops.model.errors import InputError
from fabricops.model.inventory import Connection


class _Setting(NamedTuple):
    """Where Ansible takes a setting from. In each list the first that is set wins."""

    variables: tuple[str, ...]
    options: tuple[str, ...] = ()


_SETTINGS = {
    "address": _Setting(("ansible_ssh_host", "ansible_host")),
    "port": _Setting(("ansible_ssh_port", "ansible_port"), ("ssh.port", "DEFAULT_REMOTE_PORT")),
    "user": _Setting(("ansible_ssh_user", "ansible_user"), ("ssh.remote_user", "DEFAULT_REMOTE_USER")),
    "key_file": _Setting(
        ("ansible_ssh_private_key_file", "ansible_private_key_file"),
        ("DEFAULT_PRIVATE_KEY_FILE", "ssh.private_key_file"),
    ),
    "ssh": _Setting(("ansible_ssh_executable",), ("ssh.ssh_executable",)),
    "ssh_args": _Setting(("ansible_ssh_args",), ("ssh.ssh_args",)),
    "ssh_common_args": _Setting(("ansible_ssh_common_args",), ("ssh.ssh_common_args",)),
    "ssh_extra_args": _Setting(("ansible_ssh_extra_args",), ("ssh.ssh_extra_args",)),
    "python": _Setting(("ansible_python_interpreter",), ("INTERPRETER_PYTHON",)),
    "become": _Setting(("ansible_become",), ("DEFAULT_BECOME",)),
    "become_method": _Setting(("ansible_become_method",), ("DEFAULT_BECOME_METHOD",)),
    "become_user": _Setting(("ansible_sudo_user", "ansible_become_user"), ("sudo.become_user", "DEFAULT_BECOME_USER")),
    "become_exe": _Setting(("ansible_sudo_exe", "ansible_become_exe"), ("sudo.become_exe", "DEFAULT_BECOME_EXE")),
    "become_flags": _Setting(
        ("ansible_sudo_flags", "ansible_become_flags"), ("sudo.become_flags", "DEFAULT_BECOME_FLAGS")
    ),
    "connection": _Setting(("ansible_connection",), ("DEFAULT_TRANSPORT",)),
    "root": _Setting(("fabricops_root",)),
    "tools": _Setting(("fabricops_tools",)),
    "network_os": _Setting(("ansible_network_os",)),
}
VARIABLES = frozenset(name for setting in _SETTINGS.values() for name in setting.variables)
# Hosts are read with a key, and without a prompt. Only the names of these are kept, to explain a login that fails.
SECRET_VARIABLES = (
    *("ansible_password", "ansible_ssh_pass", "ansible_ssh_password"),
    *("ansible_private_key", "ansible_ssh_private_key"),
    *("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"),
)
_SECRET_OPTIONS = {
    "DEFAULT_ASK_PASS": "ask_pass",
    "CONNECTION_PASSWORD_FILE": "connection_password_file",
    "ssh.private_key": "ANSIBLE_PRIVATE_KEY",
    "DEFAULT_BECOME_ASK_PASS": "become_ask_pass",
    "BECOME_PASSWORD_FILE": "become_password_file",
    "sudo.become_pass": "become_pass",
}
_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh", "libssh", "mitogen_ssh")
# Each takes -n for "never prompt", and -u for the user.
_BECOME_METHODS = ("sudo", "doas", "dzdo")


def configured_settings(options: Mapping[str, Any]) -> dict[str, str]:
    """The settings among the options that `ansible-config` lists."""
    given = {name: value for name, value in options.items() if value is not None}
    settings = {
        key: str(given[name]) for key, each in _SETTINGS.items() for name in each.options[::-1] if name in given
    }
    return settings | {"secret_options": " ".join(word for name, word in _SECRET_OPTIONS.items() if given.get(name))}


def variable_settings(variables: Mapping[str, Any]) -> dict[str, str]:
    """The settings among a host's variables."""
    given = {name: value for name, value in variables.items() if value is not None}
    settings = {
        key: str(given[name]) for key, each in _SETTINGS.items() for name in each.variables[::-1] if name in given
    }
    secrets = [name for name in SECRET_VARIABLES if name in given]
    return settings | ({"secret_variables": " ".join(secrets)} if secrets else {})


def connection_of(folder: Path, name: str, listed: str, settings: Mapping[str, str]) -> Connection:
    """`name` is the device's in intent, and `listed` its name in the inventory."""

    def path(key: str) -> str | None:
        return str(folder / os.path.expanduser(os.path.expandvars(settings[key]))) if settings.get(key) else None

    transport = settings.get("connection", "ssh").rpartition(".")[2]
    become = settings.get("become", "").lower() in ("true", "yes", "on", "1", "y", "t")
    method = settings.get("become_method", "sudo").rpartition(".")[2]
    try:
        port = int(settings["port"]) if "port" in settings else None
        extra = " ".join(settings.get(key, "") for key in ("ssh_args", "ssh_common_args", "ssh_extra_args"))
        ssh_args = tuple(shlex.split(extra)) if extra.strip() else ()
        become_with = _become_with(method, settings)
    except ValueError as error:
        raise InputError(f"the inventory's port or arguments for {listed} cannot be used: {error}") from None
    python = settings.get("python", "auto")
    return Connection(
        name=name,
        address=settings.get("address", listed),
        port=port,
        user=settings.get("user"),
        key_file=path("key_file"),
        ssh_args=ssh_args,
        python="python3" if python.startswith("auto") else python,
        become=become,
        local=transport == "local",
        root=path("root"),
        tools=path("tools"),
        folder=str(folder),
        network_os=settings.get("network_os"),
        listed_as=None if listed == name else listed,
        ssh=settings.get("ssh", "ssh"),
        become_with=become_with,
        unused_secrets=(*settings.get("secret_variables", "").split(), *settings.get("secret_options", "").split()),
        refusal=_refusal(transport, method if become else "sudo"),
    )


def _become_with(method: str, settings: Mapping[str, str]) -> tuple[str, ...]:
    program = shlex.split(settings["become_exe"]) if settings.get("become_exe") else [method]
    flags = shlex.split(settings["become_flags"]) if settings.get("become_flags") else []
    user = settings.get("become_user") or "root"
    # -S would take the start of the probe for a password.
    return (*program, *(flag for flag in flags if flag not in ("-S", "-n")), "-n", *["-u", user] * (user != "root"))


def _refusal(transport: str, become_method: str) -> str | None:
    if transport not in (*_OVER_SSH, "local"):
        return f"`ansible_connection: {transport}` is not supported for hosts: use ssh or local"
    if become_method not in _BECOME_METHODS:
        return f"`become_method: {become_method}` is not supported: use {', '.join(_BECOME_METHODS)} or a root login"
    return None
