"""Logging in to Ethernet switches, many at a time, with Nornir and Netmiko."""

from __future__ import annotations

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import paramiko
from netmiko.exceptions import NetmikoAuthenticationException, NetmikoBaseException
from nornir.core import Nornir
from nornir.core import inventory as nornir_inventory
from nornir.core.plugins.connections import ConnectionPluginRegister
from nornir.core.task import Task
from nornir.plugins.runners import ThreadedRunner
from nornir_netmiko.connections import CONNECTION_NAME, Netmiko

from fabricops.collect.switch_access import Access, Passwords, passwords_of
from fabricops.collect.switch_session import NetmikoSession
from fabricops.model.errors import FabricopsError
from fabricops.model.evidence import Unreadable
from fabricops.model.inventory import Inventory
from fabricops.model.progress import SILENT, Progress
from fabricops.model.site import Site
from fabricops.switches.platform import Platform, Session, SwitchError, platform_named
from fabricops.switches.qos.desired import planned_ports
from fabricops.switches.recording import record_switch

T = TypeVar("T")
_AT_ONCE = 64
# The share of a switch's time after which no more counters of single ports are asked for.
_COUNTER_SHARE = 0.7

# They would print a traceback for each switch that fails.
for _library in ("paramiko", "netmiko", "nornir"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def collect_switches(
    site: Site, inventory: Inventory, names: Sequence[str], timeout_s: float, progress: Progress = SILENT
) -> dict[str, dict[str, Any]]:
    switches = [site.switches[name] for name in names]
    platforms = {switch.name: platform_named(str(switch.platform)) for switch in switches}
    ports = {switch.name: planned_ports(site.fabrics[switch.fabric], switch) for switch in switches}
    return read_switches(inventory, platforms, timeout_s, progress, ports)


def read_switches(
    inventory: Inventory,
    platforms: Mapping[str, Platform],
    timeout_s: float,
    progress: Progress = SILENT,
    ports: Mapping[str, Sequence[str]] | None = None,
) -> dict[str, dict[str, Any]]:
    """A snapshot's record for each switch, with the counters of `ports`."""

    def read(name: str, session: Session) -> dict[str, Any]:
        enough = time.monotonic() + timeout_s * _COUNTER_SHARE
        return record_switch(session, platforms[name], (ports or {}).get(name, ()), lambda: time.monotonic() < enough)

    progress.start("reading switches", len(platforms))
    records, errors = on_switches(inventory, platforms, read, timeout_s, progress=progress)
    progress.finish()
    return records | {name: {"time": time.time(), "error": error} for name, error in errors.items()}


def on_switches(
    inventory: Inventory,
    platforms: Mapping[str, Platform],
    work: Callable[[str, Session], T],
    timeout_s: float,
    reply_s: float | None = None,
    progress: Progress = SILENT,
) -> tuple[dict[str, T], dict[str, str]]:
    """What `work` gives for each switch, and why it failed on the others.

    `timeout_s` covers the login and all of the work; with `reply_s`, the login alone, and each reply has that long.
    """
    listed = [name for name in platforms if name in inventory.connections]
    errors = {name: "it is not in the inventory" for name in platforms if name not in inventory.connections}
    passwords, results = passwords_of(inventory, listed), {}

    def visit(task: Task) -> None:
        name, deadline = task.host.name, time.monotonic() + timeout_s
        try:
            access = Access(inventory.connections[name], timeout_s)
            with _login(task, access, platforms[name], passwords[name], timeout_s) as connection:
                session = NetmikoSession(
                    connection, platforms[name].dialect, lambda: reply_s or deadline - time.monotonic()
                )
                results[name] = work(name, session)
        except (FabricopsError, Unreadable) as error:
            errors[name] = str(error)
        progress.advance()

    ConnectionPluginRegister.register(CONNECTION_NAME, Netmiko)
    hosts = nornir_inventory.Hosts({name: nornir_inventory.Host(name) for name in listed})
    nornir = Nornir(nornir_inventory.Inventory(hosts), runner=ThreadedRunner(_AT_ONCE))
    for outcome in nornir.run(visit).values() if listed else ():
        if outcome.exception:
            raise outcome.exception
    return results, errors


@contextmanager
def _login(task: Task, access: Access, platform: Platform, passwords: Passwords, timeout_s: float) -> Iterator[Any]:
    with closing(access.connect()) as sock, tempfile.NamedTemporaryFile("w", prefix="fabricops-keys-") as known:
        if not (keys := access.host_keys()):
            raise SwitchError(f"its host key is unknown: check it, and add {access.address} to known_hosts")
        known.writelines(f"{access.address} {key}\n" for key in keys)
        known.flush()
        waits = ("conn_timeout", "banner_timeout", "auth_timeout", "read_timeout_override")
        extras = {
            **dict.fromkeys(waits, timeout_s),
            "sock": sock,
            "ssh_config_file": None,
            "secret": passwords.enable or "",
            "ssh_strict": True,
            "alt_host_keys": True,
            "alt_key_file": known.name,
            **({} if passwords.login else {"key_file": access.key_file, "allow_agent": True}),
        }
        began = time.monotonic()
        try:
            task.host.open_connection(
                CONNECTION_NAME,
                task.nornir.config,
                *(access.host, access.user, passwords.login, access.port, platform.dialect.netmiko_type, extras),
            )
        except (NetmikoBaseException, paramiko.SSHException, OSError, EOFError, ValueError) as error:
            late = time.monotonic() - began >= timeout_s
            raise SwitchError(_cause(error, access, passwords, timeout_s if late else None)) from None
        connection = task.host.get_connection(CONNECTION_NAME, task.nornir.config)
        try:
            if platform.dialect.needs_enable:
                _enable(connection)
            yield connection
        finally:
            # Netmiko's farewell would first wait for a prompt, also from a switch that hangs.
            with suppress(OSError, EOFError):
                connection.remote_conn_pre.close()
            task.host.close_connections()


def _enable(connection: Any) -> None:
    try:
        connection.enable()
    except (NetmikoBaseException, OSError, ValueError):
        raise SwitchError("`enable` failed: check `ansible_become_password`, and the user's privilege") from None


def _cause(error: BaseException, access: Access, passwords: Passwords, waited_s: float | None) -> str:
    cause = error.__context__ or error
    if isinstance(cause, paramiko.BadHostKeyException):
        return f"its host key is not the one that known_hosts has for {access.address}"
    if waited_s:
        return f"no answer within {waited_s:g} s, though it accepts connections"
    if isinstance(error, NetmikoAuthenticationException):
        what = "the password" if passwords.login else "every key, and the inventory gives no `ansible_password`"
        return f"the login as {access.user} failed: it refused {what}"
    return f"the login failed: {' '.join(str(cause).split())[:200] or 'the connection was closed'}"
