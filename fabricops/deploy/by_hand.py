"""What differs from intent in sections with `managed: false`, which `apply` leaves to people."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress

from fabricops.engine.plan import unmanaged
from fabricops.infiniband.opensm.configuration_checks import AREA
from fabricops.infiniband.opensm.partitions_conf import FULL
from fabricops.infiniband.opensm.settings import partitions_of
from fabricops.infiniband.subnet.pkeys import active_nics, wrong_keys
from fabricops.model.change import Change, Impact
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Subject
from fabricops.model.site import Fabric


def by_hand(facts: Facts, only: Collection[str]) -> list[Change]:
    site = facts.site
    sections = [each for kind in site.node_types.values() for each in (kind.driver, kind.firmware)]
    watched = [*sections, *(each for fabric in site.fabrics.values() for each in (fabric.subnet_manager, fabric.qos))]
    compared = unmanaged(facts, only) if any(each and not each.managed for each in watched) else []
    fabrics = [facts.site.fabrics[name] for name in facts.scope.fabrics if AREA in (only or [AREA])]
    return [*compared, *(change for fabric in fabrics for change in _memberships(facts, fabric))]


def _memberships(facts: Facts, fabric: Fabric) -> Iterator[Change]:
    """A switch or UFM shows us no files, so the ports' own tables tell what its partitions lack."""
    if fabric.partitions is None or (fabric.subnet_manager and fabric.subnet_manager.managers):
        return
    names = {each.pkey: f"{each.name} ({each.pkey:#06x})" for each in partitions_of(fabric)}
    for nic in active_nics(facts, fabric.name):
        with suppress(Unreadable, Inapplicable):
            for pkey, (wanted, seen) in wrong_keys(facts, fabric.name, nic.end).items():
                setting = f"partition {names.get(pkey, f'{pkey:#06x}')}"
                impact = Impact.DISRUPTIVE if seen and wanted != FULL else Impact.NONE
                yield Change(AREA, Subject(fabric.name, *nic.end), setting, seen, wanted, impact)
