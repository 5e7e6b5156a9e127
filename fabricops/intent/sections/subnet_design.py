"""InfiniBand subnets that OpenSM would bring up as written, and that their nodes could not use."""

from __future__ import annotations

import itertools

from fabricops.intent.source import Source
from fabricops.model.hostlist import compress
from fabricops.model.site import Fabric, Site

# The rates that partitions.conf names by number, in Gb/s.
_RATE_CODES = dict(
    enumerate(
        (2.5, 10, 30, 5, 20, 40, 60, 80, 120, 14, 56, 112, 168, 25, 100, 200, 300, 28, 50, 400, 600, 800), start=2
    )
)


def rules(site: Site, source: Source) -> None:
    for fabric in site.fabrics.values():
        _check_group_rates(site, source, fabric)
    _check_prefixes(site, source)


def _check_group_rates(site: Site, source: Source, fabric: Fabric) -> None:
    """A port that is slower than a multicast group is refused when it joins."""
    for partition in (fabric.partitions or {}).values():
        code = partition.flags.get("rate", 0)
        if not partition.ipoib or code not in _RATE_CODES:
            continue
        ends = site.nics_on(fabric.name) if partition.everyone else partition.members
        rates = {end: rate for end in ends if (nic := site.nic(end)) and (rate := site.rate_gbps(end.device, nic))}
        if slower := [end for end, rate in rates.items() if rate < _RATE_CODES[code]]:
            path = ("fabrics", fabric.name, "partitions", partition.name, "flags", "rate")
            slowest = max(min(rates.values()), min(_RATE_CODES.values()))
            gbps, fitting = max((gbps, each) for each, gbps in _RATE_CODES.items() if gbps <= slowest)
            fix = f"write `rate: {fitting}` for {gbps:g} Gb/s, or leave it out"
            said = f"is the code of {_RATE_CODES[code]:g} Gb/s, so"
            if len(slower) == len(ends):
                source.disapprove(path, f"{said} no port is fast enough to join the IPoIB group", fix)
            else:
                source.warn(path, f"{said} {compress({end.device for end in slower})} cannot join the IPoIB group", fix)


def _check_prefixes(site: Site, source: Source) -> None:
    sections = {name: fabric.subnet_manager for name, fabric in site.fabrics.items()}
    prefixes = {name: each.subnet_prefix for name, each in sections.items() if each and each.managed}
    joined = [{nic.fabric for nic in kind.nics.values()} for kind in site.node_types.values()]
    for first, second in itertools.combinations(prefixes, 2):
        if prefixes[first] == prefixes[second] and any({first, second} <= own for own in joined):
            message = f"has the subnet prefix of {first}, so UCX and MPI pair ports that cannot reach each other"
            fix = f'add `subnet_prefix: "{max(prefixes.values()) + 1:#018x}"`'
            source.warn(("fabrics", second, "subnet_manager"), message, fix)
