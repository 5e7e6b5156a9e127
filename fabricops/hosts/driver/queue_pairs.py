"""Who is using a host's RDMA devices."""

from __future__ import annotations

import re
from collections.abc import Iterable

_DAEMONS = ("ibacm", "opensm", "srp_daemon", "sharp_am", "sharpd")
# Those of GPFS, Weka, DAOS and 3FS. The clients of Lustre, BeeGFS and NFS are in the kernel.
_STORAGE_CLIENTS = ("mmfsd", "wekanode", "daos_agent", "dfuse", "hf3fs_fuse_main")
_NAME_LENGTH = 15  # the kernel keeps no more of a program's name
# A process that /proc hides from this user is listed without its name. A name may have spaces, and ends its line.
_OWNER = re.compile(r"\bpid (\d+)(?: comm (.*\S))?")


def queue_pair_users(text: str, resident: Iterable[str] = ()) -> list[str]:
    """The programs in `rdma resource show qp`, but for those that an idle node has too. A site names more of those."""
    return jobs_among(dict.fromkeys(_OWNER.findall(text)), resident)


def jobs_among(owners: Iterable[tuple[str, str]], resident: Iterable[str]) -> list[str]:
    """`owners` has the id and the name of each process."""
    idle = {name[:_NAME_LENGTH] for name in (*_DAEMONS, *_STORAGE_CLIENTS, *resident)}
    return [f"{name or 'a process'} (pid {pid})" for pid, name in owners if name not in idle]
