"""The probe's reading of a subnet's topology and forwarding tables."""

from __future__ import annotations

from fabricops.hosts.nics.locate import locate
from fabricops.model.evidence import Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.model.evidence import Evidence
    from fabricops.probe.recorder import Recorder


def _commands(host: Evidence, nic: dict[str, Any]) -> list[list[str]]:
    at = locate(host, nic)
    if at is None:
        raise Unreadable(f"the NIC {nic['name']} was not found")
    port = ["-C", at.device, "-P", str(at.port)]
    # Without --no_dests the dump is six times the size, and takes two more queries a LID.
    return [["ibnetdiscover", *port], ["dump_fts", *port, "--no_dests"]]


def read(host: Recorder, nic: dict[str, Any]) -> None:
    for argv in _commands(host, nic):
        host.keep_output(argv, host.seconds_left)


def outputs(host: Evidence, nic: dict[str, Any]) -> tuple[str, str]:
    """What ibnetdiscover and dump_fts printed."""
    discover, dump = _commands(host, nic)
    topology, tables = host.stdout(discover), host.stdout(dump)
    # A block of a table that is not answered is left out, which would look like a hole.
    if "failed" in (said := host.run(dump).stderr):
        raise Unreadable(f"dump_fts did not read every table: {said.strip().splitlines()[-1][:200]}")
    return topology, tables
