"""Who is using a host's RDMA devices."""

from __future__ import annotations

import re

_DAEMONS = ("ibacm", "opensm", "srp_daemon", "sharp_am", "sharpd")
# A process that /proc hides from this user is listed without its name.
_OWNER = re.compile(r"\bpid (\d+)(?: comm (\S+))?")


def queue_pair_users(text: str) -> list[str]:
    """The programs in `rdma resource show qp` that are neither the kernel nor a daemon of the RDMA stack."""
    owners = dict.fromkeys(_OWNER.findall(text))
    return [f"{name or 'a process'} (pid {pid})" for pid, name in owners if name not in _DAEMONS]
