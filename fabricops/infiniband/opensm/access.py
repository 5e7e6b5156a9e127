"""Partitions in people's terms: who is a member, and who gains and who loses access by a change."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from fabricops.infiniband.opensm.managers import acting_manager, carries_traffic, manager_hosts, nics_by_state
from fabricops.infiniband.opensm.partitions_conf import FULL, LIMITED, Table, open_tables
from fabricops.infiniband.subnet.pkeys import live_memberships, slots_of
from fabricops.infiniband.subnet.sources.view import discovered
from fabricops.model.change import Impact
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.hostlist import compress, expand
from fabricops.model.sections.cabling import End
from fabricops.model.sections.subnet import DEFAULT_PKEY

_RANK = {None: 0, LIMITED: 1, FULL: 2}


def gainers(who: str | None) -> list[str]:
    """The nodes that gain access, by what `Ports.who` said of a change."""
    lists = re.findall(r"would gain \w+ access: ([^;]+)", who or "")
    return [node for names in lists for node in expand(re.sub(r":[^,]+", "", names)) if not node.startswith("0x")]


class Ports:
    """The NICs of one fabric, by their recorded GUIDs."""

    def __init__(self, facts: Facts, fabric: str) -> None:
        self._facts, self._fabric = facts, fabric
        self.guids = {end: facts.site.identities.get(str(end)) for end in facts.site.nics_on(fabric)}
        self.ends = {guid: end for end, guid in self.guids.items() if guid}
        self._managers = {host.end for host in facts.memo(manager_hosts, fabric)}
        self._by_node: dict[str, set[End]] = {}
        for end in self.guids:
            self._by_node.setdefault(end.device, set()).add(end)

    def named(self, ends: Collection[End], guids: Iterable[int] = ()) -> str:
        """A hostlist of the nodes that have all their NICs among `ends`, then single NICs, then bare GUIDs."""
        chosen = set(ends)
        whole = {end.device for end in chosen if self._by_node[end.device] <= chosen}
        single = [str(end) for end in sorted(chosen) if end.device not in whole]
        return ",".join(filter(None, [compress(whole), *single, *(f"{guid:#018x}" for guid in sorted(guids))]))

    def _counts(self, pkey: int, end: End | None) -> bool:
        """The master is a full member of the default partition in any case, and any manager may become master."""
        return pkey != DEFAULT_PKEY or end not in self._managers

    def describe(self, table: Table) -> str:
        """Text that is equal for two partitions exactly when OpenSM does the same with them."""
        flags = [
            name if name in ("ipoib", "indx0") else f"{name}={value}" for name, value in sorted(table.flags.items())
        ]
        parts = [" ".join([f"{table.pkey:#06x}", *flags]), *(f"group {group}" for group in sorted(table.groups))]
        if table.hosts:
            parts.append(f"everyone {table.hosts}")
        if table.switches != table.hosts:
            parts.append(f"switches {table.switches or 'none'}")
        for how in (FULL, LIMITED):
            guids = [guid for guid, own in table.listed.items() if own == how != table.hosts]
            guids = [guid for guid in guids if self._counts(table.pkey, self.ends.get(guid))]
            if guids:
                known = [self.ends[guid] for guid in guids if guid in self.ends]
                parts.append(f"{how} {self.named(known, set(guids) - set(self.ends))}")
        own = {table.manager or table.membership(self.guids[end]) for end in self._managers}
        if table.pkey == DEFAULT_PKEY and LIMITED in own:
            parts.append("manager limited")
        return "; ".join(parts)

    def moves(self, before: Table | None, after: Table | None) -> dict[End | int, int]:
        """Each port's gain (above 0) or loss of access. A port that is no node's is given by its GUID."""
        either = [table for table in (before, after) if table]
        ports: dict[End | int, int | None] = {self.ends.get(guid, guid): guid for one in either for guid in one.listed}
        if (before and before.hosts) != (after and after.hosts):
            ports.update(self.guids.items())
        steps = {
            port: _RANK[after.membership(guid) if after else None] - _RANK[before.membership(guid) if before else None]
            for port, guid in ports.items()
            if self._counts(either[0].pkey, port if isinstance(port, End) else None)
        }
        return {port: step for port, step in steps.items() if step}

    def who(self, before: Table | None, after: Table | None) -> str | None:
        """Who gains and who loses access."""
        groups: dict[str, list[End | int]] = {}
        for port, step in self.moves(before, after).items():
            now = after.membership(self.guids[port] if isinstance(port, End) else port) if after else None
            verb = f"would gain {now} access" if step > 0 else f"would lose {'full ' if now else ''}access"
            groups.setdefault(verb, []).append(port)
        lists = {
            verb: self.named([p for p in ports if isinstance(p, End)], [p for p in ports if isinstance(p, int)])
            for verb, ports in sorted(groups.items())
        }
        return "; ".join(f"{verb}: {names}" for verb, names in lists.items()) or None

    def harm(self, pkey: int, after: Table | None) -> tuple[Impact, set[str]]:
        """What it does to running traffic, and on which nodes, when a partition becomes `after`.

        A port's own table says what it has now. For a port that was not read, the master's file does.
        """
        facts, fabric = self._facts, self._fabric
        if not facts.memo(carries_traffic, fabric):
            return Impact.NONE, set()
        before = self._in_force().get(pkey)
        live = facts.memo(live_memberships, fabric)
        idle = {
            nic.end for state, nics in facts.memo(nics_by_state, fabric).items() if state != "ACTIVE" for nic in nics
        }
        upset = bool(before and before.regroups(after))
        first = bool(after and "indx0" in after.flags)
        hurt = set()
        for end, guid in self.guids.items():
            had = live[end].get(pkey) if end in live else before.membership(guid) if before else None
            has = after.membership(guid) if after else None
            lost = _RANK[has] < _RANK[had] and self._counts(pkey, end)
            if end in live:
                moved = first and facts.memo(slots_of, end).get(0, 0) & DEFAULT_PKEY != pkey
            else:
                moved = first and not (before and had and "indx0" in before.flags)
            if end not in idle and (lost or (had and upset) or (has and moved)):
                hurt.add(end.device)
        strangers = [port for port, step in self.moves(before, after).items() if step < 0 and isinstance(port, int)]
        return Impact.DISRUPTIVE if hurt or self._attached(strangers) else Impact.NONE, hurt

    def _in_force(self) -> dict[int, Table]:
        """The master's partitions. Those of a master that is not ours are unknown, so everything may be open."""
        acting = self._facts.memo(acting_manager, self._fabric)
        for host in [acting] if acting else self._facts.memo(manager_hosts, self._fabric):
            with suppress(Unreadable, Inapplicable):
                return host.partitions
        return open_tables()

    def _attached(self, guids: list[int]) -> bool:
        """The GUID of a card that was swapped out is on no cable, and so loses nothing."""
        try:
            return any(guid in self._facts.memo(discovered, self._fabric).endports for guid in guids)
        except (Unreadable, Inapplicable):
            return True
