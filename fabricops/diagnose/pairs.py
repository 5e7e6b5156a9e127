"""The two sides of each connection that failed, and what they have in common as far as the log alone can tell."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fabricops.diagnose.log import Event, Log, plain_address
from fabricops.model.hostlist import compress, natural_key

_ADDRESS = re.compile(r"[0-9.]+|.*:.*")


class Side(NamedTuple):
    """`address` is a host's, and says nothing of the NIC that failed. `gid` and `lid` are the NIC's own."""

    host: str | None = None
    device: str | None = None
    port: str | None = None
    address: str | None = None
    gid: str | None = None
    lid: str | None = None
    rank: int | None = None

    @property
    def owner(self) -> str | None:
        """The best name that there is for its host."""
        rank = None if self.rank is None else f"rank {self.rank}"
        return self.host or self.address or self.gid or (self.lid and f"LID {self.lid}") or rank

    def __str__(self) -> str:
        return ":".join(filter(None, (self.owner or "an unnamed host", self.device)))


Pair = tuple[Side, Side]


class Blame(NamedTuple):
    """What the evidence points at. A single one of `suspects` is named; several could not be told apart."""

    said: str
    hosts: Sequence[str] = ()
    devices: Sequence[str] = ()
    suspects: Sequence[str] = ()
    fix: str | None = None
    past: Sequence[str] = ()


def listed(names: Iterable[str | None]) -> list[str]:
    return sorted({name for name in names if name}, key=natural_key)


def few(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def writer(event: Event) -> Side:
    gid = event.local_gid and plain_address(event.local_gid)
    return Side(event.host, event.device, event.port, event.address, gid, rank=min(event.ranks, default=None))


def failed_pairs(log: Log, events: Sequence[Event]) -> list[Pair]:
    """The side that complained comes first. A peer that complained too has told which NIC has its GID."""
    at_gid = {side.gid: side for side in map(writer, log.events) if side.gid and side.host}
    pairs = []
    for event in events:
        gid, peer = (each and plain_address(each) for each in (event.remote_gid, event.peer))
        named = peer if peer and not _ADDRESS.fullmatch(peer) else None
        known = at_gid.get(gid or "", Side())
        host = known.host or log.host_at(peer) or (named and named.partition(".")[0])
        pairs.append((writer(event), Side(host, known.device, None, peer, gid, event.lid)))
    return list(dict.fromkeys(pairs))


def blame_sides(sides: Sequence[Side]) -> Blame:
    """Those who reported a fault of their own."""
    hosts, devices = listed(each.host for each in sides), listed(each.device for each in sides)
    named = listed(str(each) for each in sides if each.owner)
    where = f"{compress(hosts)} ({few(devices)})" if len(named) > 4 and hosts and devices else few(named or devices)
    return Blame(where and f"reported by {where}", hosts, devices, named)


def blame_pairs(pairs: Sequence[Pair]) -> Blame:
    """The host that complains is often the victim, so only what all the pairs share is blamed."""
    whole = [pair for pair in pairs if pair[0].owner and pair[1].owner] or pairs
    common = set.intersection(*({side.owner for side in pair} for pair in whole)) - {None}
    sides = [side for pair in whole for side in pair]
    everyone = blame_sides(sides)
    if not any(far.owner for _, far in pairs):
        return everyone._replace(said=f"{everyone.said}; the log names no peer".lstrip("; "), suspects=())
    if len(common) == 1 and len({side.owner for side in sides}) > 2:
        own = [side for side in sides if side.owner in common]
        # Where the log does not name its NIC, that of the same name as the other end's is the likeliest.
        ends = [pair if pair[0].owner in common else pair[::-1] for pair in whole]
        devices = listed(side.device for side in own)
        if any(not side.device and other.device not in devices for side, other in ends):
            devices = []
        suspect = f"{own[0].owner}:{devices[0]}" if len(devices) == 1 else str(own[0].owner)
        said = f"all {len(whole)} failed connections have {suspect} at one end"
        return Blame(said, listed(side.host for side in own) or everyone.hosts, devices, [suspect])
    far = whole[0][1]
    complaining = {(near.owner, near.device or near.gid) for near, _ in whole}
    if len(common) == 2 and len(complaining) > 1 and all(near.owner != far.owner for near, _ in whole):
        said = f"{len(complaining)} NICs of {whole[0][0].owner} failed towards {far.owner}, which points at that peer"
        silent = blame_sides([far for _, far in whole]) if far.host else everyone
        return silent._replace(said=said, suspects=[str(far.owner)])
    between = few(listed(" and ".join(sorted(map(str, pair))) for pair in whole), 3)
    if common:
        return everyone._replace(said=f"between {between}; either end, or any hop between them, may be at fault")
    return everyone._replace(said=f"the failed connections have no end in common by name: {between}", suspects=())
