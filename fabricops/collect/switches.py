"""Logging in to Ethernet switches, many at a time, with Nornir and Netmiko."""

from __future__ import annotations

import logging
import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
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
from fabricops.switches.routing.recording import Question, question_of, record_routing

T = TypeVar("T")
_AT_ONCE = 64
# The share of a switch's time after which no more counters of single ports are asked for.
_COUNTER_SHARE = 0.7
_HOST_KEY_TYPES = {
    **{name: name for name in ("ssh-ed25519", *(f"ecdsa-sha2-nistp{bits}" for bits in (256, 384, 521)))},
    **dict.fromkeys(("rsa-sha2-512", "rsa-sha2-256", "ssh-rsa"), "ssh-rsa"),
}

# They would print a traceback for each switch that fails.
for _library in ("paramiko", "netmiko", "nornir"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def collect_switches(
    site: Site, inventory: Inventory, names: Sequence[str], timeout_s: float, progress: Progress = SILENT
) -> dict[str, dict[str, Any]]:
    switches = [site.switches[name] for name in names]
    platforms = {switch.name: platform_named(str(switch.platform)) for switch in switches}
    ports = {switch.name: planned_ports(site.fabrics[switch.fabric], switch) for switch in switches}
    by_fabric = {name: question_of(site, site.fabrics[name]) for name in {switch.fabric for switch in switches}}
    questions = {switch.name: by_fabric[switch.fabric] for switch in switches}
    return read_switches(inventory, platforms, timeout_s, progress, ports, questions)


def read_switches(
    inventory: Inventory,
    platforms: Mapping[str, Platform],
    timeout_s: float,
    progress: Progress = SILENT,
    ports: Mapping[str, Sequence[str]] | None = None,
    questions: Mapping[str, Question] | None = None,
) -> dict[str, dict[str, Any]]:
    """A snapshot's record for each switch, with the counters of `ports`, and the routes that `questions` ask for."""

    def read(name: str, session: Session) -> dict[str, Any]:
        enough = time.monotonic() + timeout_s * _COUNTER_SHARE
        platform, own = platforms[name], (ports or {}).get(name, ())
        routing = partial(
            record_routing, session, platform, ports=own, question=(questions or {}).get(name, Question())
        )
        return record_switch(session, platform, own, lambda: time.monotonic() < enough, routing)

    progress.start("Reading switches", len(platforms))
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


class _KnownKeys(paramiko.MissingHostKeyPolicy):
    """Any of a host's keys will do, as with `ssh`. Paramiko's own list holds only one of each type."""

    def __init__(self, access: Access) -> None:
        self._address, self._keys = access.address, access.host_keys()
        self.types = sorted({key.split()[0] for key in self._keys})
        self.is_verified = False

    @property
    def other_algorithms(self) -> list[str]:
        """A switch may have keys of several types, and must show one that can be checked."""
        return [name for name, kind in _HOST_KEY_TYPES.items() if kind not in self.types]

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        if f"{key.get_name()} {key.get_base64()}" not in self._keys:
            raise SwitchError(f"its host key is not the one that known_hosts has for {self._address}")
        self.is_verified = True


@contextmanager
def _login(task: Task, access: Access, platform: Platform, passwords: Passwords, timeout_s: float) -> Iterator[Any]:
    with access.connect() as sock:
        known, began = _KnownKeys(access), time.monotonic()
        extras = {
            **dict.fromkeys(("conn_timeout", "banner_timeout", "auth_timeout", "read_timeout_override"), timeout_s),
            "auto_connect": False,
            "sock": sock,
            "ssh_config_file": None,
            "secret": passwords.enable or "",
            "disabled_algorithms": {"keys": known.other_algorithms},
            "allow_agent": not passwords.login,
        }
        place = access.host, access.user, passwords.login, access.port, platform.dialect.netmiko_type
        task.host.open_connection(CONNECTION_NAME, task.nornir.config, *place, extras)
        connection = task.host.get_connection(CONNECTION_NAME, task.nornir.config)
        connection.key_policy, connection.key_file = known, None if passwords.login else access.key_files
        try:
            is_in = False
            try:
                connection.establish_connection()
                is_in = True
                _prepare(connection, platform, timeout_s)
            except (NetmikoBaseException, paramiko.SSHException, OSError, EOFError, ValueError) as error:
                if time.monotonic() - began >= timeout_s:
                    raise SwitchError(f"no answer within {timeout_s:g} s, though it accepts connections") from None
                raise SwitchError(_cause(error, access, passwords, known, is_in)) from None
            if platform.dialect.needs_enable:
                _enable(connection)
            yield connection
        finally:
            # Netmiko's farewell would first wait for a prompt, also from a switch that hangs.
            with suppress(OSError, EOFError, AttributeError):
                connection.remote_conn_pre.close()
            task.host.close_connections()


def _prepare(connection: Any, platform: Platform, timeout_s: float) -> None:
    """A shell's prompt may be anything, so only its first sign of life is waited for."""
    if platform.dialect.refusal is None:
        connection.ansi_escape_codes = True
        if not select.select([connection.remote_conn], [], [], timeout_s)[0]:
            raise TimeoutError
    else:
        connection.write_channel(connection.RETURN)
        connection.session_preparation()


def _enable(connection: Any) -> None:
    try:
        connection.enable()
    except (NetmikoBaseException, OSError, ValueError):
        raise SwitchError("`enable` failed: check `ansible_become_password`, and the user's privilege") from None


def _cause(error: BaseException, access: Access, passwords: Passwords, known: _KnownKeys, is_in: bool) -> str:
    said = " ".join(str(error.__context__ or error).split())[:200]
    if "no acceptable host key" in said:
        return (
            f"it shows no host key of a type that known_hosts has for it ({', '.join(known.types)}), or only `ssh-rsa`"
            " with SHA-1, which is not supported: give it an ECDSA or Ed25519 key, and add that to known_hosts"
        )
    if "Incompatible ssh" in said:
        return f"its SSH algorithms are too old to be supported: {said}"
    # Paramiko reports a key that was refused by its failure to read the same file as another type.
    if isinstance(error, NetmikoAuthenticationException) or (known.is_verified and not is_in and not passwords.login):
        keys = ", ".join([*access.key_files, "the agent's"])
        what = (
            "the password" if passwords.login else f"every key ({keys}), and the inventory gives no `ansible_password`"
        )
        return f"the login as {access.user} failed: it refused {what}"
    return f"the login failed: {said or 'the connection was closed'}"
