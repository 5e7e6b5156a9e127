"""A subnet as one attached host saw it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from fabricops.infiniband.subnet.discovery import Discovery, parse_ibnetdiscover
from fabricops.infiniband.subnet.link_info import port_states
from fabricops.infiniband.subnet.sources.base import SubnetSource
from fabricops.infiniband.subnet.sources.diags import Commands
from fabricops.infiniband.subnet.sources.job_part import is_enough
from fabricops.infiniband.subnet.sources.saved import saved_subnet
from fabricops.infiniband.subnet.sources.walk import Walk
from fabricops.model.evidence import NOT_IN_FILES, Evidence, Inapplicable, Output, Unreadable
from fabricops.model.facts import FabricTarget, Facts, each_fabric
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot


class SubnetView:
    """One host's attempt to read a subnet. Whatever it could not read raises Unreadable or Inapplicable."""

    def __init__(self, evidence: Evidence, fabric: str) -> None:
        self.evidence = evidence
        self.host = evidence.name
        self._fabric = fabric
        self._port = self.note("subnet")
        self.end = End(self.host, self._port["nic"])

    @property
    def origin(self) -> str:
        return self.host

    @property
    def is_partial(self) -> bool:
        """Whether only the part around a job was walked, and nothing discovered."""
        return "walked" in self._port

    @cached_property
    def walk(self) -> Walk:
        return Walk(self.evidence, self.commands, dict(self._port["walked"]))

    def topology(self) -> Discovery:
        return self.walk.discovery if self.is_partial else parse_ibnetdiscover(self.discovery.stdout)

    def complaints(self) -> str:
        return "" if self.is_partial else self.discovery.stderr

    def port_states(self) -> Mapping[tuple[int, int], str]:
        return self.walk.states if self.is_partial else port_states(self.evidence.stdout(self.commands.link_info()))

    def note(self, kind: str) -> Any:
        return self.evidence.note(f"{kind} {self._fabric}")

    @property
    def commands(self) -> Commands:
        if "device" not in self._port:
            self.evidence.require_live(f"the NIC {self.end}")
            raise Unreadable(f"the NIC {self.end} was not found")
        return Commands(self._port["device"], self._port["port"])

    @property
    def discovery(self) -> Output:
        """What ibnetdiscover printed. It succeeds on a partial discovery too, and tells of that on stderr."""
        if self.is_partial:
            raise Unreadable(f"{self.host} has read only the part of the subnet around one job")
        self.evidence.stdout(self.commands.discover())
        return self.evidence.run(self.commands.discover())

    @property
    def output(self) -> str:
        """The discovery's text; empty when it failed or found no link."""
        try:
            text = self.discovery.stdout
        except (Unreadable, Inapplicable):
            return ""
        return text if "\n[" in text else ""

    @property
    def lacks_tools(self) -> bool:
        try:
            return not self.is_partial and self.evidence.maybe_run(self.commands.discover()) is None
        except (Unreadable, Inapplicable):
            return False


def attempts(snapshot: Snapshot, fabric: str) -> dict[str, SubnetView]:
    """The hosts that were asked to read a subnet, and answered."""
    return {name: SubnetView(snapshot.evidence(name), fabric) for name in snapshot.readers_of(fabric)}


def subnet_view_in(site: Site, snapshot: Snapshot, fabric: str) -> SubnetView:
    """The attempt that saw most of the subnet."""
    views = list(attempts(snapshot, fabric).values())
    if not views:
        if not site.nics_on(fabric):
            raise Inapplicable(f"no node is attached to {fabric}")
        raise Unreadable(f"no host that is attached to {fabric} has read its subnet")
    intent = site.fabrics[fabric]
    if all(view.lacks_tools for view in views) and not (intent.cables or intent.subnet_manager):
        raise Inapplicable(f"infiniband-diags is not installed on {views[0].host}")
    best = max(views, key=lambda view: (len(view.output), not view.lacks_tools))
    if best.discovery.stdout != best.output:
        raise Unreadable(f"the subnet cannot be read from {best.end}, which has no link")
    return best


def subnet_view(facts: Facts, fabric: str) -> SubnetView:
    if facts.scope.local:
        raise Inapplicable("the subnet is not read with --local")
    if facts.snapshot.from_files:
        raise Inapplicable(NOT_IN_FILES)
    walks = (view for view in attempts(facts.snapshot, fabric).values() if view.is_partial)
    enough = next((view for view in walks if is_enough(facts, fabric, view)), None)
    return enough or subnet_view_in(facts.site, facts.snapshot, fabric)


def subnet_source(facts: Facts, fabric: str) -> SubnetSource:
    """The user's files, or else the host that saw most of the subnet. Call this through `facts.memo`."""
    if facts.snapshot.from_files:
        return facts.memo(saved_subnet, fabric)
    return facts.memo(subnet_view, fabric)


def discovered(facts: Facts, fabric: str) -> Discovery:
    return facts.memo(subnet_source, fabric).topology()


def each_subnet(facts: Facts) -> list[FabricTarget]:
    """The InfiniBand fabrics in scope; none when only this host may be read."""
    fabrics = [] if facts.scope.local else facts.memo(each_fabric)
    return [target for target in fabrics if target.fabric.kind == "infiniband"]
