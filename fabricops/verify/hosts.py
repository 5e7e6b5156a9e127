"""testinfra hosts that are reached as the inventory says, with verified host keys and a deadline on each command."""

from __future__ import annotations

import shlex
from typing import Any

from testinfra.backend.base import BaseBackend, CommandResult
from testinfra.host import Host

from fabricops.model.evidence import ABSENT, Evidence, Inapplicable, Unreadable
from fabricops.model.inventory import Connection
from fabricops.probe.recorder import Recorder
from fabricops.system.remote import Unreachable, shell_on
from fabricops.verify.request import Request

_ABSENT_STATUS = 44


class Backend(BaseBackend):
    """A transport error raises Unreadable, and so is never taken for a failed assertion."""

    NAME = "fabricops"

    def __init__(self, connection: Connection, sockets: str, timeout_s: float) -> None:
        super().__init__(connection.name)
        self.connection = connection
        self._sockets = sockets
        self._timeout_s = timeout_s
        self._lost: str | None = None
        self._reached = False

    def run(self, command: str, *args: str, **kwargs: Any) -> CommandResult:
        if self.connection.root:
            raise Inapplicable("no command runs on a host that is read from a folder")
        if self._lost:
            raise Unreadable(self._lost)
        script = self.get_command(command, *map(str, args))
        try:
            if not self._reached:
                shell_on(self.connection, "true", timeout_s=self._timeout_s, sockets=self._sockets)
                self._reached = True
            output = shell_on(
                self.connection, script, timeout_s=self._timeout_s, stdin=kwargs.get("stdin", ""), sockets=self._sockets
            )
        except Unreachable as error:
            if not self._reached:
                self._lost = f"{self.hostname} cannot be reached: {str(error).removeprefix(f'{self.hostname}: ')}"
            self._reached = False
            raise Unreadable(self._lost or str(error)) from None
        return self.result(output.status, script.encode(), output.stdout, output.stderr)

    def get_encoding(self) -> str:
        return "UTF-8"


class Hosts:
    """One testinfra host for each name, so that one that cannot be reached is tried only once."""

    def __init__(self, request: Request, sockets: str) -> None:
        self._request, self._sockets = request, sockets
        self._hosts: dict[str, Host] = {}

    def named(self, name: str) -> Host:
        if name not in self._hosts:
            connection = self._request.inventory.connections.get(name)
            if connection is None:
                raise Unreadable(f"{name} is not in the inventory")
            backend = Backend(connection, self._sockets, self._request.timeout_s)
            self._hosts[name] = Host(backend)
            backend.set_host(self._hosts[name])
        return self._hosts[name]


class _LiveFiles(Evidence):
    def __init__(self, host: Host) -> None:
        super().__init__(host.backend.hostname, {"files": {}, "links": {}, "listings": {}})
        self._host = host

    def _lookup(self, section: str, key: str) -> Any:
        if key not in self.record[section]:
            program = {"files": "cat", "links": "readlink -f", "listings": "ls -A"}[section]
            path = shlex.quote(key)
            result = self._host.run(f"test -e {path} || exit {_ABSENT_STATUS}; {program} -- {path}")
            found: Any = sorted(result.stdout.splitlines()) if section == "listings" else result.stdout.rstrip("\n")
            if result.rc:
                found = {"error": ABSENT if result.rc == _ABSENT_STATUS else result.stderr.strip()}
            self.record[section][key] = found
        return super()._lookup(section, key)


def files_of(host: Host) -> Evidence:
    """A host's files, links and folders, each read when first asked for. What cannot be read is unknown."""
    backend = host.backend
    if isinstance(backend, Backend) and backend.connection.root:
        return Recorder(backend.hostname, 60, backend.connection.root, backend.connection.tools)
    return _LiveFiles(host)
