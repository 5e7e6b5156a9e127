"""Where a switch is and which keys it may show, as OpenSSH would work them out from the inventory's settings."""

from __future__ import annotations

import getpass
import os
import re
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import paramiko

from fabricops.intent.inventory import read_variables
from fabricops.model.inventory import Connection, Inventory
from fabricops.switches.platform import SwitchError
from fabricops.system.process import run
from fabricops.system.ssh import ssh_argv, ssh_options

_PASSWORDS = ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password")
_ENABLE_PASSWORDS = ("ansible_become_password", "ansible_become_pass")
_SSH_PORT = 22
# Opening the vault takes seconds, and one `apply` logs in many times.
_secrets: dict[tuple[object, ...], dict[str, Any]] = {}


class Passwords(NamedTuple):
    login: str | None
    enable: str | None

    def __repr__(self) -> str:
        return "Passwords(hidden)"


def passwords_of(inventory: Inventory, names: Collection[str]) -> dict[str, Passwords]:
    keys = {name: (inventory.sources, inventory.vault_args, inventory.connections[name]) for name in names}
    unread = [name for name, key in keys.items() if key not in _secrets]
    read = read_variables(inventory, unread, (*_PASSWORDS, *_ENABLE_PASSWORDS))
    _secrets.update({keys[name]: read.get(name, {}) for name in unread})

    def first(name: str, variables: tuple[str, ...]) -> str | None:
        values = _secrets[keys[name]]
        return next((str(values[variable]) for variable in variables if variable in values), None)

    return {name: Passwords(first(name, _PASSWORDS), first(name, _ENABLE_PASSWORDS)) for name in names}


class Access:
    """Netmiko reads little of ssh_config, and none of a command line's options, so `ssh -G` is asked."""

    def __init__(self, connection: Connection, timeout_s: float) -> None:
        self._connection, self._timeout_s = connection, timeout_s
        self._options = _options(connection, timeout_s)
        self.host = self._option("hostname") or connection.address
        self.port = int(self._option("port") or connection.port or _SSH_PORT)
        self.user = self._option("user") or connection.user or getpass.getuser()

    @property
    def key_files(self) -> list[str]:
        """In the order in which `ssh` would try them."""
        names = filter(None, (self._connection.key_file, *self._options.get("identityfile", ())))
        paths = (self._path(self._expanded(name)) for name in names)
        return list(dict.fromkeys(str(path) for path in paths if path.is_file() and os.access(path, os.R_OK)))

    @property
    def address(self) -> str:
        """As a known_hosts file writes it."""
        return self.host if self.port == _SSH_PORT else f"[{self.host}]:{self.port}"

    def host_keys(self) -> list[str]:
        """The keys that known_hosts files give it, each as its type and its text. Raises SwitchError for none."""
        name = (self._option("hostkeyalias") or self.address).lower()
        files = [self._option("userknownhostsfile") or "~/.ssh/known_hosts", self._option("globalknownhostsfile")]
        paths = {self._path(each) for value in files if value for each in (value, *value.split())}
        lines = [line for path in sorted(paths) if path.is_file() for line in path.read_text("latin-1").splitlines()]
        entries = [words for words in map(str.split, lines) if len(words) > 2]
        revoked = {" ".join(words[2:4]) for words in entries if words[0] == "@revoked"}
        keys = (" ".join(words[1:3]) for words in entries if _names(words[0], name))
        if found := [key for key in keys if key not in revoked]:
            return found
        is_certified = any(words[0] == "@cert-authority" and _names(words[1], name) for words in entries)
        why = " (`@cert-authority` is not supported for switches)" if is_certified else ""
        raise SwitchError(f"its host key is unknown{why}: check it, and add {name} to known_hosts")

    @contextmanager
    def connect(self) -> Iterator[socket.socket]:
        jumps, command = self._option("proxyjump"), self._option("proxycommand")
        with ExitStack() as stack:
            try:
                if jumps or command:
                    argv = self._jump(jumps) if jumps else ["sh", "-c", f"exec {self._expanded(str(command))}"]
                    sock = stack.enter_context(self._through(argv))
                else:
                    sock = stack.enter_context(
                        socket.create_connection((self.host, self.port), min(15, self._timeout_s))
                    )
            except OSError as error:
                raise SwitchError(
                    f"cannot connect to {self.host} port {self.port}: {error.strerror or error}"
                ) from None
            yield sock

    @contextmanager
    def _through(self, argv: list[str]) -> Iterator[socket.socket]:
        """Paramiko's own ProxyCommand waits out its time on a proxy that has ended, and hides what that said."""
        near, far = socket.socketpair()
        with near, tempfile.TemporaryFile() as errors:
            with far:
                proxy = subprocess.Popen(
                    argv, cwd=self._connection.folder or None, stdin=far.fileno(), stdout=far.fileno(), stderr=errors
                )
            try:
                yield near
            except SwitchError as error:
                with suppress(subprocess.TimeoutExpired):
                    proxy.wait(1)
                errors.seek(0)
                said = " ".join(errors.read(1000).decode(errors="replace").split())[:300]
                raise SwitchError(
                    f"{error} (its proxy said: {said})" if proxy.returncode and said else str(error)
                ) from None
            finally:
                proxy.kill()
                proxy.wait()

    def _expanded(self, text: str) -> str:
        tokens = {"h": self.host, "p": str(self.port), "r": self.user, "n": self._connection.address, "%": "%"}
        return re.sub("%([dhprn%])", lambda found: tokens.get(found[1], "~"), text)

    def _jump(self, jumps: str) -> list[str]:
        earlier, _, last = jumps.rpartition(",")
        given = self._connection.ssh_args
        config = given[given.index("-F") :][:2] if "-F" in given else ()
        argv = ["ssh", *ssh_options(self._timeout_s), *config, *(["-J", earlier] if earlier else [])]
        return [*argv, "-W", f"[{self.host}]:{self.port}", f"ssh://{last.removeprefix('ssh://')}"]

    def _option(self, name: str) -> str | None:
        return next((value for value in self._options.get(name, ()) if value != "none"), None)

    def _path(self, name: str) -> Path:
        return Path(self._connection.folder or ".") / Path(name.strip('"')).expanduser()


@cache  # one `apply` logs in to each switch seven times
def _options(connection: Connection, timeout_s: float) -> dict[str, list[str]]:
    if shutil.which("ssh"):
        output = run(ssh_argv(connection, timeout_s, ["-G"]), timeout_s=max(timeout_s, 30))
        if output.status != 0:
            raise SwitchError(f"its SSH settings cannot be used: {output.stderr.strip()[:200]}")
        lines = output.stdout.splitlines()
    else:
        lines = [argument.removeprefix("-o") for argument in connection.ssh_args]
    options: dict[str, list[str]] = {}
    for found in filter(None, (re.fullmatch(r"(\w+)[ =](.+)", line) for line in lines)):
        options.setdefault(found[1].lower(), []).append(found[2])
    return options


def _names(field: str, name: str) -> bool:
    """Whether the first field of a line in known_hosts stands for this name."""
    if field.startswith("|1|"):
        try:
            return paramiko.HostKeys.hash_host(name, field) == field
        except (ValueError, AssertionError):
            return False
    matching = [each for each in field.lower().split(",") if fnmatchcase(name, each.lstrip("!").replace("[", "[[]"))]
    return bool(matching) and not any(each.startswith("!") for each in matching)
