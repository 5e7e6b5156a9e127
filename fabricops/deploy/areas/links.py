"""Disabling the ports under `out_of_service`, and enabling those that leave the list."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Collection, Hashable, Iterable

from fabricops.deploy.area import Batch, DevicesFailed, Wave, expect_made
from fabricops.deploy.switches import SwitchArea
from fabricops.engine.catalogue import built_in_checks, settings_of
from fabricops.engine.judge import judge
from fabricops.infiniband.subnet.named_subnet import named_subnet
from fabricops.infiniband.subnet.sources.diags import directed_routes
from fabricops.infiniband.subnet.sources.view import subnet_view
from fabricops.model.change import Change, Impact
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Status
from fabricops.model.sections.cabling import End
from fabricops.model.site import Site
from fabricops.service.checks import AREA, out_of_service_disabled
from fabricops.service.ports import DISABLED, UP, counts_of, fabric_of, state_of
from fabricops.switches.shutdown import ShutdownGoal
from fabricops.switches.targets import SwitchTarget
from fabricops.system.process import ProcessError
from fabricops.system.remote import run_on

_OF_THE_LINK = ("cable.peer", "link.rate", "link.switch-rate", "switch.link")
_TOOL_TIMEOUT_S = 60


def port_of(change: Change) -> End:
    return End(change.subject.device or "", change.subject.port or "")


def _on_ethernet(batch: Batch) -> bool:
    """A batch has one switch."""
    return fabric_of(batch.site, port_of(batch.changes[0])).kind == "roce"


class LinksArea(SwitchArea):
    """A port that is enabled is watched before the change is final, so a link that is still bad is disabled again."""

    name = AREA
    order = 90
    reads_alone = False
    settle_s = 90  # optics take up to a minute to train

    def unit(self, change: Change) -> Hashable:
        return str(change.subject)

    def waves(self, everything: Batch) -> Iterable[Wave]:
        return [Wave((name,), tuple(everything.changes_of(name))) for name in everything.devices]

    def goal(self, target: SwitchTarget, changes: Collection[Change]) -> ShutdownGoal:
        return ShutdownGoal({port_of(change).port: change.after == DISABLED for change in changes})

    def ports_kept_up(self, target: SwitchTarget) -> Collection[str]:
        return [port for port in target.ports if target.end(port) not in target.site.out_of_service]

    def strands(self, change: Change, site: Site | None = None) -> bool:
        return change.after == DISABLED and (site is None or port_of(change) in site.out_of_service)

    def reverse(self, change: Change) -> Change:
        cuts_a_node = change.after != DISABLED and len(change.affects) == 1
        return super().reverse(change)._replace(impact=Impact.DISRUPTIVE if cuts_a_node else Impact.BRIEF)

    def precheck(self, everything: Batch) -> None:
        switches = everything.site.switches
        ethernet = tuple(name for name in everything.devices if name in switches and switches[name].platform)
        super().precheck(dataclasses.replace(everything, devices=ethernet))

    def apply(self, batch: Batch) -> None:
        if _on_ethernet(batch):
            super().apply(batch)
        else:
            for change in batch.changes:
                _set_infiniband_port(batch, port_of(change), change.after)

    def read_back(self, batch: Batch) -> None:
        if _on_ethernet(batch):
            super().read_back(batch)
        returning = [port_of(each) for each in batch.changes if each.after != DISABLED and not each.persist_only]
        if not returning and _on_ethernet(batch):
            return
        facts, plan = batch.read_again()
        if not _on_ethernet(batch):
            expect_made(batch.changes, plan)
        for port in returning:
            _require_up(facts, port)

    def confirm(self, batch: Batch) -> None:
        """The watch is here, as a failed `read_back` is tried again, and errors may come in bursts."""
        returning = [port_of(each) for each in batch.changes if each.after != DISABLED and not each.persist_only]
        if returning:
            _watch(batch, returning)
        if _on_ethernet(batch):
            super().confirm(batch)

    def undo(self, batch: Batch) -> None:
        if _on_ethernet(batch):
            super().undo(batch)
            return
        for change in batch.changes:
            earlier = change.before
            _set_infiniband_port(batch, port_of(change), earlier)
            if (_state(batch.read_again().facts, port_of(change)) == DISABLED) != (earlier == DISABLED):
                raise DevicesFailed({port_of(change).device: f"port {change.subject.port} is not {earlier} again"})


def _set_infiniband_port(batch: Batch, port: End, state: str | None) -> None:
    """The tool's answer may have had to cross the very link, so the read-back alone says whether it worked."""
    facts, fabric = batch.facts, fabric_of(batch.site, port).name
    try:
        view, subnet = facts.memo(subnet_view, fabric), facts.memo(named_subnet, fabric)
        route = directed_routes(subnet.discovery)[subnet.chips[port.device].guid]
        argv = view.commands.set_port(route, port.port, state != DISABLED)
        output = run_on(batch.inventory.connections[view.host], argv, timeout_s=_TOOL_TIMEOUT_S)
    except (Unreadable, Inapplicable, ProcessError, KeyError) as error:
        raise DevicesFailed({port.device: f"port {port.port} cannot be reached: {error}"}) from None
    if output.status:
        batch.say(f"ibportstate exited with {output.status}: {(output.stderr or output.stdout).strip()[-200:]}")


def _state(facts: Facts, port: End) -> str:
    try:
        return state_of(facts, port)
    except (Unreadable, Inapplicable) as error:
        raise DevicesFailed({port.device: f"port {port.port} could not be read: {error}"}) from None


def _require_up(facts: Facts, port: End) -> None:
    if (state := _state(facts, port)) != UP:
        raise DevicesFailed({port.device: f"port {port.port} is still bad: its link is {state}"})


def _require_sound(facts: Facts, port: End) -> None:
    """The link is up, to its planned peer, at its planned rate."""
    _require_up(facts, port)
    cable = fabric_of(facts.site, port).cable_at[port]
    for each in judge(facts, checks=[check for check in built_in_checks() if check.id in _OF_THE_LINK]).findings:
        if each.status is Status.FAIL and str(each.subject) in (str(cable.a), str(cable.b)):
            said = f"expected {each.expected}, observed {each.observed} ({each.check})"
            raise DevicesFailed({port.device: f"port {port.port} is still bad: {said}"})


def _watch(batch: Batch, ports: Collection[End]) -> None:
    seconds = {**out_of_service_disabled.settings, **(settings_of(batch.site, out_of_service_disabled) or {})}[
        "watch_s"
    ]
    batch.say(f"watching {', '.join(map(str, ports))} for {seconds:g} s")
    before = batch.read_again().facts
    time.sleep(seconds)
    after = batch.read_again().facts
    for port in ports:
        _require_sound(after, port)
        cable = fabric_of(batch.site, port).cable_at[port]
        then, now = counts_of(before, cable), counts_of(after, cable)
        if not now or then.keys() != now.keys():
            raise DevicesFailed({port.device: f"the counters of port {port.port} could not be read"})
        for end in (end for end in now if now[end] != then[end]):
            errors, drops = (later - earlier for earlier, later in zip(then[end], now[end], strict=True))
            said = f"{end} counted {errors:,} errors and {drops:,} drops in {seconds:g} s"
            raise DevicesFailed({port.device: f"port {port.port} is still bad: {said}"})
        batch.note(str(port), now)
