"""`bench isolation`: real attempts to talk in each partition, by those that may and by those that may not."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fabricops.bench.observations import Contact
from fabricops.bench.session import BANDWIDTH, Endpoint, Session, Transfer
from fabricops.infiniband.opensm.partitions_conf import FULL
from fabricops.infiniband.opensm.settings import everyone_in, partitions_of
from fabricops.model.sections.subnet import Partition
from fabricops.model.site import Fabric

_FEW_MESSAGES = (BANDWIDTH, "-n", "5", "-s", "64", "--report_gbits")
_SECONDS = 2
# Outsiders that hold the key are all tried. The others cannot so much as name it, so a few stand for them.
_OUTSIDERS_WITHOUT_THE_KEY = 8
_PROGRAMS_PER_HOST = 32


class _Attempt(NamedTuple):
    partition: Partition
    sender: Endpoint
    receiver: Endpoint
    allowed: bool


def isolation(session: Session, fabric: Fabric, endpoints: Sequence[Endpoint]) -> None:
    attempts: list[_Attempt] = []
    for partition in partitions_of(fabric):
        if session.scope.partition in (None, partition.name):
            attempts += _attempts(session, fabric, partition, endpoints)
    contacts: list[tuple[_Attempt, bool | None, str]] = []
    while attempts:
        batch, attempts = _split(attempts)
        session.progress.say(f"{fabric.name}: {len(batch):,} attempts to talk")
        transfers = [Transfer(_in(a.partition, a.sender), _in(a.partition, a.receiver), _FEW_MESSAGES) for a in batch]
        for attempt, result in zip(batch, session.run(transfers, _SECONDS), strict=True):
            contacts.append((attempt, None if result.value is None else result.value > 0, result.error))
    working = {at.end for attempt, reached, _ in contacts if reached for at in (attempt.sender, attempt.receiver)}
    for (partition, sender, receiver, allowed), reached, why in contacts:
        if reached is False and not allowed and not working:
            reached, why = None, "no two NICs could talk at all, so its silence proves nothing"
        session.traffic.add_for_nic(
            fabric.name, sender.end, Contact(partition.name, receiver.end, allowed, reached, why)
        )


def _attempts(session: Session, fabric: Fabric, partition: Partition, nics: Sequence[Endpoint]) -> Iterator[_Attempt]:
    listed, everyone = partition.members, everyone_in(partition)
    managers = fabric.subnet_manager.managers if fabric.subnet_manager else ()
    # A subnet manager makes its own port a full member, whatever intent says.
    exempt = {(each.host, each.nic) for each in managers}
    full, limited, outsiders = list[Endpoint](), list[Endpoint](), list[Endpoint]()
    for at in nics:
        membership = listed.get(at.end, everyone)
        if membership and at.index_of(partition.pkey) is None:
            why = f"its P_Key table lacks {partition.pkey:#06x}"
            session.traffic.add_for_nic(fabric.name, at.end, Contact(partition.name, None, True, False, why))
        elif membership == FULL:
            full.append(at)
        elif at.end not in exempt:
            (limited if membership else outsiders).append(at)
    holders = [at for at in outsiders if at.index_of(partition.pkey) is not None]
    others = [at for at in outsiders if at.index_of(partition.pkey) is None]
    outsiders = holders + others[:: max(len(others) // _OUTSIDERS_WITHOUT_THE_KEY, 1)][:_OUTSIDERS_WITHOUT_THE_KEY]
    for senders, receivers, allowed in (
        (full + limited, full, True),
        (outsiders, full or limited, False),
        (limited, limited, False),
    ):
        for place, sender in enumerate(senders):
            after = (receivers[(place + step) % len(receivers)] for step in range(1, len(receivers) + 1))
            apart = (each for each in after if each.end.device != sender.end.device)
            near = list(itertools.islice(apart, 64))
            if receiver := min(near, key=lambda each: each.rail != sender.rail, default=None):
                yield _Attempt(partition, sender, receiver, allowed)


def _in(partition: Partition, at: Endpoint) -> Endpoint:
    """The NIC with the partition's key. One that lacks it tries the key with the most rights that it has."""
    index = at.index_of(partition.pkey)
    return replace(at, pkey_index=max(at.pkeys, key=lambda slot: slot[1], default=[0])[0] if index is None else index)


def _split(attempts: Sequence[_Attempt]) -> tuple[list[_Attempt], list[_Attempt]]:
    """Those that can run at once, and the rest."""
    programs, now, later = Counter[str](), list[_Attempt](), list[_Attempt]()
    for attempt in attempts:
        hosts = (attempt.sender.end.device, attempt.receiver.end.device)
        fits = all(programs[host] < _PROGRAMS_PER_HOST for host in hosts)
        programs.update(hosts if fits else ())
        (now if fits else later).append(attempt)
    return now, later
