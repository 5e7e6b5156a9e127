"""The two things that a rollout does to hosts itself: asks whether anyone is using RDMA, and reboots them."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fabricops.hosts.driver.queue_pairs import queue_pair_users
from fabricops.model.failures import DevicesFailed
from fabricops.model.inventory import Connection, Inventory
from fabricops.system.remote import Unreachable, shell_on

BOOT_ID = "/proc/sys/kernel/random/boot_id"

_AT_ONCE = 32
_ASK_TIMEOUT_S = 30
# Without a working `rdma`, an open verbs device stands for a queue pair. Only root sees every process's files.
# A job that uses no RDMA, or has not begun to, still has its slurmstepd.
_LIST_USERS = r"""
if grep -qsa '^slurmstepd: \[[0-9]' /proc/[0-9]*/cmdline; then echo 'a Slurm job runs on it' >&2; exit 1; fi
rdma resource show qp 2>/dev/null && exit
test "$(id -u)" = 0 || { echo '`rdma resource show qp` failed, and the login is not root' >&2; exit 1; }
for pid in $(find /proc/[0-9]*/fd -maxdepth 1 -lname '/dev/infiniband/uverbs*' 2>/dev/null | cut -d/ -f3 | sort -u); do
    echo "pid $pid comm $(cat "/proc/$pid/comm")"
done
"""
_READY = (
    f'case "$(systemctl is-system-running 2>/dev/null)" in initializing|starting|stopping) exit 1;; esac; cat {BOOT_ID}'
)


def _on_each(hosts: Collection[str], ask: Callable[[str], str | None]) -> dict[str, str]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return {host: answer for host, answer in zip(hosts, pool.map(ask, hosts), strict=True) if answer}


def in_use(inventory: Inventory, nodes: Collection[str], resident: Collection[str] = ()) -> dict[str, str]:
    """Why each of these nodes cannot be taken for idle; nothing for one that can."""

    def ask(node: str) -> str | None:
        connection = inventory.connections.get(node)
        if connection is None:
            return "it is not in the inventory, so nothing shows that it is idle"
        if connection.root:
            return None
        try:
            output = shell_on(connection, _LIST_USERS, timeout_s=_ASK_TIMEOUT_S)
        except Unreachable as error:
            return f"nothing shows that it is idle: {error}"
        if output.status:
            return f"nothing shows that it is idle: {output.stderr.strip()[-200:]}"
        users = queue_pair_users(output.stdout, resident)
        return f"queue pairs are open for {', '.join(users[:3])}" if users else None

    return _on_each(nodes, ask)


def is_control_host(connection: Connection, boot_id: str | None) -> bool:
    """Whether a host is the machine that we run on, under whatever name or address, or from a container on it."""
    with contextlib.suppress(OSError):
        if boot_id == Path(BOOT_ID).read_text().strip():
            return True
    return connection.local or connection.root is not None


def reboot(inventory: Inventory, boot_ids: Mapping[str, str], timeout_s: float) -> None:
    """Reboot each host that is still in the given boot, and wait until all are up in another. Safe to repeat."""
    asked: set[str] = set()

    def ask(host: str) -> str | None:
        connection, before = inventory.connections[host], boot_ids[host]
        if is_control_host(connection, before):
            raise DevicesFailed({host: "it is the control host, which is never rebooted"})
        try:
            if host not in asked:
                same_boot = f'test "$(cat {BOOT_ID})" = {shlex.quote(before)} || exit 0'
                output = shell_on(connection, f"{same_boot}; systemctl reboot", timeout_s=_ASK_TIMEOUT_S)
                if 0 < output.status < 128:  # above that, the shutdown itself ended the command
                    raise DevicesFailed({host: f"`systemctl reboot` failed: {output.stderr.strip()[-200:]}"})
                asked.add(host)
            now = shell_on(connection, _READY, timeout_s=_ASK_TIMEOUT_S).stdout.strip()
        except Unreachable:
            return "it has not come back"
        return {"": "it has not finished booting", before: "it has not gone down"}.get(now)

    deadline = time.monotonic() + timeout_s
    pause_s = 0.5
    waiting: Collection[str] = list(boot_ids)
    while waiting := (late := _on_each(waiting, ask)):
        if time.monotonic() > deadline:
            raise DevicesFailed({host: f"{why} {timeout_s:g} s after its reboot" for host, why in late.items()})
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.3, 10)
