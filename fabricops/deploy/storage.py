"""A host that comes back from a change without its RDMA storage must not be given jobs."""

from __future__ import annotations

from fabricops.deploy.area import Batch, DevicesFailed
from fabricops.hosts.driver.storage_reads import MOUNTS
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts


def _mounted(facts: Facts, host: str) -> list[str]:
    try:
        return (facts.snapshot.evidence(host).maybe_text(MOUNTS) or "").split()
    except (Unreadable, Inapplicable):
        return []


def note_mounts(batch: Batch) -> None:
    for host in batch.devices:
        if (points := _mounted(batch.facts, host)) and batch.recall(f"mounts of {host}") is None:
            batch.note(f"mounts of {host}", points)


def expect_mounts(batch: Batch, now: Facts) -> None:
    lost = {host: set(batch.recall(f"mounts of {host}") or ()) - set(_mounted(now, host)) for host in batch.devices}
    if faults := {host: f"{', '.join(sorted(gone))} is not mounted any more" for host, gone in lost.items() if gone}:
        raise DevicesFailed(faults)
