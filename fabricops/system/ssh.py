"""The `ssh` command line that reaches a host of the inventory, and why one failed."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from fabricops.model.errors import InputError
from fabricops.model.inventory import Connection

_CAUSE = re.compile(
    r"^(?:ssh|sudo|doas|dzdo):|error|denied|refused|timed out|not found|no such|is needed|killed|\bfault|closed", re.I
)
_WANTS_SECRET = re.compile(r"permission denied \(|password is required|authentication required", re.I)
_MOST_LINES = 3


def ssh_options(timeout_s: float) -> list[str]:
    """ssh takes the first value of an option, so these come first, and no site setting turns them off."""
    return ["-oBatchMode=yes", "-oStrictHostKeyChecking=yes", f"-oConnectTimeout={max(1, min(15, int(timeout_s)))}"]


def ssh_argv(connection: Connection, timeout_s: float, more: Sequence[str] = ()) -> list[str]:
    """Everything up to the remote command. `more` are further options, which the site's own override."""
    argv = [connection.ssh, *ssh_options(timeout_s), "-T", "-a", "-x"]
    for flag, value in (("-p", connection.port), ("-l", connection.user), ("-i", connection.key_file)):
        argv += [flag, str(value)] if value else []
    argv += [*connection.ssh_args, *more, "--", connection.address]
    return ["env", "-C", connection.folder, *argv] if connection.ssh_args and connection.folder else argv


def host_argv(connection: Connection, argv: Sequence[str], timeout_s: float, more: Sequence[str] = ()) -> list[str]:
    """What to run on this machine to run `argv` on a host, as the user that the inventory says to become."""
    if connection.root:
        return list(argv)
    if connection.refusal:
        raise InputError(f"{connection.name} cannot be reached as the inventory says. {connection.refusal}")
    argv = [*connection.become_with, "--", *argv] if connection.become else list(argv)
    return argv if connection.local else [*ssh_argv(connection, timeout_s, more), shlex.join(argv)]


def complaint(stderr: str) -> str:
    """The cause among all that a login printed. Its scripts may print before the cause, and after it."""
    lines = list(dict.fromkeys(filter(None, map(str.strip, stderr.splitlines()))))
    causes = [line for line in lines if _CAUSE.search(line)]
    return "; ".join(line[:300] for line in (causes or lines)[-_MOST_LINES:])


def with_unused_secrets(connection: Connection, reason: str) -> str:
    """The reason for a failed login, naming the passwords with which Ansible might have got in."""
    if not (connection.unused_secrets and _WANTS_SECRET.search(reason)):
        return reason
    names = " or ".join(connection.unused_secrets)
    return f"{reason.rstrip('.')}. fabricops does not use {names} for hosts: they need a key, and no sudo password"
