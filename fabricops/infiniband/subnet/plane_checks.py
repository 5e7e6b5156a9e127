"""Each XDR switch and NIC has all its planes. A cable between switches that lacks one is left to `link.switch-rate`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from fabricops.infiniband.subnet.named_subnet import NamedTarget, each_named_subnet, silent_ports
from fabricops.infiniband.subnet.planes import PLANES
from fabricops.model.check import check
from fabricops.model.finding import Explains, Loss, Outcome, Subject, failed, passed, skipped, unknown
from fabricops.model.hostlist import compress
from fabricops.model.sections.cabling import End


def _silent(target: NamedTarget) -> dict[End, str]:
    """The ports at which, in some plane, a link is up and its peer did not answer; with the tool's words."""
    names, planes = {chip.guid: name for name, chip in target.subnet.chips.items()}, target.subnet.planes
    silent = target.facts.memo(silent_ports, target.fabric.name).items() if planes.plane_of else ()
    chips = ((planes.standing_for.get(guid, guid), port, said) for (guid, port), said in silent)
    return {End(names[guid], str(port)): said for guid, port, said in chips if guid in names}


def _only_by_chips(target: NamedTarget, switch: str) -> Iterator[str]:
    """The ends of those cables of a switch that lack no other plane than their switches do."""
    lacking = target.subnet.planes.lacking
    for cable, link in target.subnet.links.items():
        if switch in (cable.a.device, cable.b.device):
            lost = {*lacking.get(link.a.guid, ()), *lacking.get(link.b.guid, ())}
            yield from map(str, cable[:2]) if link.width == PLANES - len(lost) else ()


@check("switch.planes", over=each_named_subnet)
def switch_planes(target: NamedTarget) -> Iterator[Outcome]:
    """An XDR switch of several chips has a chip in each plane that the other switches show.

    Reads: `ibnetdiscover`. Where that shows only some planes, the others are skipped.

    Why: without one chip, every cable of the switch loses a quarter of its rate, and no cable is to blame.

    Next: reset the switch; if the chip stays away, replace the switch.
    """
    subnet, planes, fabric = target.subnet, target.subnet.planes, target.fabric.name
    silent = _silent(target)
    if planes.unseen:
        yield skipped(f"the subnet does not show the planes {_chips(planes.unseen)} from where it was read")
    for name, chip in subnet.chips.items():
        if chip.guid not in planes.plane_of or not target.reach.has_switch(name):
            continue
        lacking, subject = planes.lacking.get(chip.guid), Subject(fabric, name)
        if not lacking:
            yield passed("a chip in each plane", subject=subject)
            continue
        ends = [end for cable in subnet.links if name in (cable.a.device, cable.b.device) for end in cable[:2]]
        where: dict[str, Any] = {"subject": subject, "affects": target.reach.below(name)}
        peers = {end.device for end in ends if end.device in subnet.chips} - {name}
        if peers and all(set(lacking) <= set(planes.lacking.get(subnet.chips[peer].guid, ())) for peer in peers):
            reason = f"{_chips(lacking)} may only be out of reach, since {compress(peers)} lacks that plane too"
            yield unknown(reason, **where)
            continue
        yield failed(
            "a chip in each plane",
            f"lacks {_chips(lacking)}",
            "reset the switch; if the chip stays away, replace the switch",
            evidence=next((silent[end] for end in ends if end in silent and end.device != name), None),
            explains=Explains(("link.*rate", "link.host-port rate"), [*_only_by_chips(target, name)]),
            lost=Loss.of_rate(PLANES, PLANES - len(lacking)),
            **where,
        )


@check("link.planes", over=each_named_subnet)
def link_planes(target: NamedTarget) -> Iterator[Outcome]:
    """A NIC on an XDR switch has a link in each plane that the subnet shows.

    Reads: `ibnetdiscover`. The host's own `rate` is that of the whole port. In saved files, `link.host-port` has this.

    Why: a NIC that has lost a plane is a slow link, and sets the pace of its whole job.

    Next: reseat the cable at both ends; replace it if the plane stays down.
    """
    subnet, planes, silent = target.subnet, target.subnet.planes, _silent(target)
    for cable, link in subnet.links.items() if planes.plane_of and not target.facts.snapshot.from_files else ():
        own = planes.cables[link]
        by_planes = link.b.guid in planes.plane_of and all(each.width == 1 for each in own)
        if not by_planes or not target.site.nic(cable.a) or not target.reach.has_cable(cable):
            continue
        subject = Subject(target.fabric.name, *cable.a)
        there = {*planes.unseen, *(planes.plane_of[each.b.guid] for each in own)}
        there.update(planes.lacking.get(link.b.guid, ()))  # `switch.planes` has that cause
        lost = [plane for plane in range(1, PLANES + 1) if plane not in there]
        if lost and cable.b in silent:
            reason = f"it did not answer in {_chips(lost)}: {silent[cable.b]}"
            yield unknown(reason, fix="run this again", subject=subject, affects=(cable.a.device,))
        elif lost:
            yield failed(
                f"{PLANES} planes",
                f"{len(there)}, without {_chips(lost)}",
                f"reseat the cable between {cable.a} and {cable.b}; replace it if the plane stays down",
                subject=subject,
                affects=(cable.a.device,),
                explains=Explains(("link.rate",), (str(cable.a),)),
            )
        else:
            yield passed(f"{len(own)} seen", subject=subject)


def _chips(planes: list[int]) -> str:
    return ", ".join(f"U{plane}" for plane in planes)
