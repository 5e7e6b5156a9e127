"""Running one command on one host of the inventory."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence

from fabricops.model.evidence import Output
from fabricops.model.inventory import Connection
from fabricops.system.process import ProcessError, run
from fabricops.system.ssh import complaint, host_argv, with_unused_secrets

_SSH_FAILED = 255
_CONNECT_TIMEOUT_S = 15
_SYSTEM_PATH = 'PATH="$PATH:/usr/local/sbin:/usr/sbin:/sbin"; export PATH; '


class Unreachable(ProcessError):
    """The command's result did not come back, which says nothing about the host's state."""


@contextlib.contextmanager
def shared_connections() -> Iterator[str]:
    """A private folder for ssh's control sockets. Their connections are closed with it."""
    # A socket's path is limited to about 100 bytes, which a long TMPDIR would pass.
    short = None if len(tempfile.gettempdir()) < 24 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="fo-", dir=short) as folder:
        try:
            yield folder
        finally:
            for name in os.listdir(folder):
                with contextlib.suppress(ProcessError):
                    run(["ssh", "-F", os.devnull, "-O", "exit", "-S", f"{folder}/{name}", "shared"], timeout_s=10)


def _argv(connection: Connection, argv: Sequence[str], sockets: str | None) -> list[str]:
    sharing = ["-oControlMaster=auto", "-oControlPersist=20", f"-oControlPath={sockets}/%C"]
    return host_argv(connection, argv, _CONNECT_TIMEOUT_S, sharing if sockets else ())


def shell_on(
    connection: Connection, script: str, *, timeout_s: float, stdin: str = "", sockets: str | None = None
) -> Output:
    """Run a line of shell, as root where the inventory says to become it. The caller quotes every value."""
    if connection.root:
        raise Unreachable(f"{connection.name} is a folder on this machine, in which no command runs")
    argv = _argv(connection, ["sh", "-c", _SYSTEM_PATH + script], sockets)
    try:
        output = run(argv, timeout_s=timeout_s, stdin=stdin)
    except ProcessError as error:
        raise Unreachable(f"{connection.name}: {error}") from None
    said = with_unused_secrets(connection, complaint(output.stderr))
    # Some programs exit with 255 too, but only ssh leaves the connection unusable.
    if output.status == _SSH_FAILED and not connection.local and not _answers(connection, sockets, script):
        raise Unreachable(f"{connection.name}: {said or 'ssh failed'}")
    if connection.become and output.status and _could_not_become(connection, output.stderr):
        raise Unreachable(f"{connection.name}: {said}")
    return output


def _could_not_become(connection: Connection, stderr: str) -> bool:
    """sudo also warns, of a host name that does not resolve, and then runs the command."""
    program = re.escape(os.path.basename(connection.become_with[0]))
    return bool(re.search(rf"^{program}: (?!unable to resolve)|{program}: (?:command )?not found", stderr, re.M))


def _answers(connection: Connection, sockets: str | None, script: str) -> bool:
    if script == "true":
        return False
    try:
        return run(_argv(connection._replace(become=False), ["true"], sockets), timeout_s=15).status == 0
    except ProcessError:
        return False


def run_on(connection: Connection, argv: Sequence[str], *, timeout_s: float, stdin: str = "") -> Output:
    """Run a program on a host."""
    return shell_on(connection, shlex.join(argv), timeout_s=timeout_s, stdin=stdin)
