"""The P_Key table of each NIC: as it is, and as intent would have it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from fabricops.hosts.nics.ports import port_guid
from fabricops.hosts.nics.targets import NicTarget, nics_by_end
from fabricops.infiniband.opensm.managers import nics_by_state
from fabricops.infiniband.opensm.partitions_conf import FULL, FULL_BIT, LIMITED
from fabricops.infiniband.opensm.settings import everyone_in, managers_of, partitions_of
from fabricops.infiniband.subnet.sources.diags import parse_pkeys
from fabricops.infiniband.subnet.sources.view import subnet_view
from fabricops.model.errors import InputError, did_you_mean
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.sections.cabling import End
from fabricops.model.sections.subnet import DEFAULT_PKEY, Partition

OPEN = {DEFAULT_PKEY: FULL}


def _from_subnet(facts: Facts, fabric: str) -> dict[int, dict[int, int]]:
    found = {}
    with suppress(Unreadable, Inapplicable):
        view = facts.memo(subnet_view, fabric)
        for guid, port, route in view.note("tables")["pkeys"]:
            with suppress(Unreadable):
                found[guid] = parse_pkeys(view.evidence.stdout(view.commands.table("pkeys", route, port)))
    return found


def slots_of(facts: Facts, end: End) -> dict[int, int]:
    """The slots in use, by index: as the port answered on the subnet, else as its host's kernel has them."""
    nic = facts.memo(nics_by_end).get(end)
    if nic is None:
        raise Unreadable(f"the NIC {end} was not read")
    answered = facts.memo(_from_subnet, nic.fabric.name)
    with suppress(Unreadable, Inapplicable, KeyError):
        return answered[port_guid(nic.evidence, nic.at.port_folder) if answered else 0]
    folder = f"{nic.at.port_folder}/pkeys"
    slots = {}
    for index, text in nic.evidence.note(folder).items():
        if not index.isdecimal() or not re.fullmatch(r"0x[0-9a-f]{4}", text):
            raise Unreadable(f"{folder}/{index} holds {text[:20]!r}, not a P_Key")
        slots[int(index)] = int(text, 16)
    return {index: key for index, key in sorted(slots.items()) if key & DEFAULT_PKEY}


def is_recorded(nic: NicTarget) -> bool:
    """Whether intent/identities.yml has this very card's GUID, as far as that can be read."""
    known = nic.site.identities.get(str(nic.end))
    with suppress(Unreadable, Inapplicable):
        return known == port_guid(nic.evidence, nic.at.port_folder)
    return known is not None


def memberships(slots: Mapping[int, int]) -> dict[int, str]:
    """Slots as a set, since a changed key takes a new one. A port that holds both forms of a key is a full member."""
    return {key & DEFAULT_PKEY: FULL if key & FULL_BIT else LIMITED for key in sorted(slots.values())}


def partition_named(facts: Facts, fabric: str, name: str) -> Partition | None:
    return next((each for each in partitions_of(facts.site.fabrics[fabric]) if each.name == name), None)


def pkey_index(facts: Facts, end: End, partition: str) -> int | None:
    """Where a NIC has a partition's key, which is what NCCL_IB_PKEY takes; None when it is no member."""
    fabric = facts.site.nodes[end.device].type.nics[end.port].fabric
    wanted = partition_named(facts, fabric, partition)
    if wanted is None:
        choices = facts.site.fabrics[fabric].partitions or ()
        raise InputError(f"{fabric} has no partition '{partition}'; {did_you_mean(partition, choices)}")
    indexes = {key: index for index, key in reversed(facts.memo(slots_of, end).items())}
    return indexes.get(wanted.pkey | FULL_BIT, indexes.get(wanted.pkey))


def _intended(facts: Facts, fabric: str) -> tuple[dict[int, str], dict[End, dict[int, str]]]:
    partitions = partitions_of(facts.site.fabrics[fabric])
    listed: dict[End, dict[int, str]] = {}
    for partition in partitions:
        for end, membership in partition.members.items():
            listed.setdefault(end, {})[partition.pkey] = membership
    return {each.pkey: how for each in partitions if (how := everyone_in(each))}, listed


def intended_memberships(facts: Facts, fabric: str, end: End) -> dict[int, str]:
    common, listed = facts.memo(_intended, fabric)
    return {**common, **listed.get(end, {})}


def wrong_keys(facts: Facts, fabric: str, end: End) -> dict[int, tuple[str | None, str | None]]:
    """The intended and the actual membership, for each key in which they differ."""
    wanted, seen = intended_memberships(facts, fabric, end), memberships(facts.memo(slots_of, end))
    pairs = {key: (wanted.get(key), seen.get(key)) for key in sorted({*wanted, *seen})}
    managers = [End(manager.host, manager.nic) for manager in managers_of(facts.site.fabrics[fabric])]
    if end in managers or end == facts.memo(_master_end, fabric):
        # OpenSM makes its own port a full member wherever a rule says SELF.
        pairs = {key: pair for key, pair in pairs.items() if pair[1] != FULL}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _master_end(facts: Facts, fabric: str) -> End | None:
    """The NIC whose own LID is its manager's."""
    for nic in active_nics(facts, fabric):
        with suppress(Unreadable, Inapplicable):
            if nic.port_text("lid") == nic.port_text("sm_lid"):
                return nic.end
    return None


def active_nics(facts: Facts, fabric: str) -> list[NicTarget]:
    """A port that is not active has a table that no manager has set."""
    return facts.memo(nics_by_state, fabric).get("ACTIVE", [])


def live_memberships(facts: Facts, fabric: str) -> dict[End, dict[int, str]]:
    """Those of the active NICs whose tables could be read."""
    found = {}
    for nic in active_nics(facts, fabric):
        with suppress(Unreadable, Inapplicable):
            found[nic.end] = memberships(facts.memo(slots_of, nic.end))
    return found


def describe_keys(keys: Mapping[int, str], partitions: Iterable[Partition]) -> str:
    names = {partition.pkey: f"{partition.name} " for partition in partitions}
    return ", ".join(f"{names.get(key, '')}{key:#06x} {how}" for key, how in sorted(keys.items())) or "no key"
