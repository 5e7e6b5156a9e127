"""The addresses that intent gives, against what a host has now and after a reboot."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from fabricops.hosts.ip.addressing import interfaces_of, sender_for
from fabricops.hosts.ip.parse import Interface, Prefix, parse_prefix, stacked_on
from fabricops.hosts.nics.targets import NicTarget, each_nic
from fabricops.hosts.rails.reads import PROFILES, WAS_READ
from fabricops.hosts.rails.stored import Stored, stored_for
from fabricops.model.change import Comparison, Impact
from fabricops.model.check import compares
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.model.facts import Facts
from fabricops.model.finding import Explains, Outcome, unknown

AREA = "addresses"
ADDRESS, ROUTES = "address", "routes"
_SYMPTOMS = ("address.subnet", "address.gateway", "address.duplicate", "roce.gid", "route.source", "route.cross-rail")


def _each_planned(facts: Facts) -> list[NicTarget]:
    return [target for target in facts.memo(each_nic) if target.end in target.fabric.addresses]


def _ends_of_rails(facts: Facts, fabric: str) -> dict[str, list[Prefix]]:
    """By the name of a NIC, its first and its last planned address, which are likely to be on different leaves."""
    ends: dict[str, list[Prefix]] = defaultdict(list)
    for end, planned in facts.site.fabrics[fabric].addresses.items():
        ends[end.port][1:] = [parse_prefix(planned.address)]
    return ends


def _way(gateway: str | None) -> str:
    return "by its own interface" + (f" and {parse_prefix(gateway).address}" if gateway else "")


@compares("address.planned", area=AREA, over=_each_planned)
def address_planned(target: NicTarget) -> Iterator[Comparison | Outcome]:
    """A NIC has its address from `addresses`, and its packets leave by it and its gateway, also after a reboot.

    Reads: `ip address`, `ip rule` and `ip route`; for the next boot, `netplan get` and NetworkManager's keyfiles.

    Why: an address that was added by hand goes with the next reboot. Without a source rule, a rail's packets leave by
    another rail, or by the management network.

    Next: run `fabricops apply --only addresses`. Changing a NIC that has an address needs `--allow disruptive`.
    """
    notes, name = target.evidence.record.get("notes", {}), target.at.netdev
    if WAS_READ not in notes:
        raise Inapplicable("this snapshot holds nothing of planned addresses")
    planned, interfaces = target.fabric.addresses[target.end], target.facts.memo(interfaces_of, target.host)
    if name not in interfaces:
        raise Unreadable(f"`ip address` does not list {name}" if name else "it has no interface, as without ib_ipoib")
    if not target.active:  # it may have lost its address with its link, and `link.state` has the finding
        return
    address, stack = parse_prefix(planned.address), stacked_on(interfaces, str(name))
    held = [
        (each, upper)
        for upper in stack
        for each in upper.addresses
        if each.bits == address.bits and not each.link_local
    ]
    holder = next((upper for each, upper in held if each == address), None)
    now = {ADDRESS: str(address) if holder else ", ".join(str(each) for each, _ in held) or None}
    if holder:
        now[ROUTES] = _routes_now(target, address, holder, planned.gateway)
    later = dict(now)
    try:
        stored = stored_for(target.evidence, (holder or stack[0]).name) if PROFILES in notes else None
        if stored or (stored is not None and planned.managed):
            later = _later(stored, address, planned.gateway)
    except Unreadable as error:
        yield unknown(f"what a reboot would give is not known: {error}", item="after reboot")
    impact = Impact.DISRUPTIVE if held else Impact.NONE
    for setting, running in now.items():
        intended = str(address) if setting == ADDRESS else _way(planned.gateway)
        symptoms = Explains(_SYMPTOMS, (str(target.subject), target.node.name)) if running != intended else None
        if setting == ADDRESS or later[ADDRESS] == str(address) or running != intended:
            yield Comparison(setting, intended, running, later.get(setting), impact, planned.managed, explains=symptoms)


def _routes_now(target: NicTarget, address: Prefix, interface: Interface, gateway: str | None) -> str:
    """Towards the ends of its own rail, and where fabricops writes the routes, of the others too."""
    sender, rails = (
        sender_for(target.facts, target.host, address, interface),
        target.facts.memo(_ends_of_rails, target.fabric.name),
    )
    crosses = gateway and target.fabric.addresses[target.end].managed
    others = [each for name, ends in rails.items() if crosses and name != target.nic.name for each in ends[:1]]
    for peer in (*rails[target.nic.name], *others):
        if peer.bits == address.bits and peer.value != address.value and (gateway or address.covers(peer)):
            route = sender.route(peer, bound=False)
            hops = dict(route.hops) if route else {}
            if interface.name not in hops:
                return f"by {next(iter(hops))} to {peer.address}" if hops else f"none to {peer.address}"
            if not address.covers(peer) and _way(hops[interface.name]) != _way(gateway):
                return _way(hops[interface.name])
    return _way(gateway)


def _later(stored: list[Stored], address: Prefix, gateway: str | None) -> dict[str, str | None]:
    later: dict[str, str | None] = {ADDRESS: str(address), ROUTES: _way(gateway)} if stored else {ADDRESS: None}
    for each in stored:
        gateways = [via for _, via in each.routes if via and via not in ("0.0.0.0", "::")]
        if address not in each.addresses:
            later[ADDRESS] = ", ".join(map(str, each.addresses)) or None
        if gateway and _way(gateway) not in map(_way, gateways):
            later[ROUTES] = _way(next(iter(gateways), None))
        elif each.lacks_rule(address):
            later[ROUTES] = "no source rule"
    return later
