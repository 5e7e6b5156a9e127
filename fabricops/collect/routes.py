"""Reading a subnet's forwarding tables, which are too large for a snapshot and are read only when asked for."""

from __future__ import annotations

from fabricops.collect.hosts import probe_hosts
from fabricops.hosts.nics.locate import selector
from fabricops.infiniband.subnet import table_reading
from fabricops.infiniband.subnet.discovery import parse_ibnetdiscover
from fabricops.infiniband.subnet.forwarding import parse_tables, routes_of
from fabricops.infiniband.subnet.naming import name_subnet
from fabricops.model.errors import ExitStatus, FabricopsError
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.inventory import Inventory
from fabricops.model.progress import SILENT, Progress
from fabricops.model.sections.cabling import End
from fabricops.model.site import Fabric, Site
from fabricops.topology.routes import Routes

_READERS = 3


class RoutesUnread(FabricopsError):
    exit_status = ExitStatus.UNKNOWN


def read_routes(
    site: Site, inventory: Inventory, fabric: Fabric, timeout_s: float = 60.0, progress: Progress = SILENT
) -> Routes:
    """The live routes of an InfiniBand fabric, in intent's names, from the first attached host that can read them."""
    managers = fabric.subnet_manager.managers if fabric.subnet_manager else ()
    candidates: dict[str, End] = {}
    nics = site.nics_on(fabric.name)
    # Hosts of one type tend to lack the same tools, so one of each type comes first.
    samples = {site.nodes[end.device].type.name: end for end in reversed(nics)}
    for end in (*(End(each.host, each.nic) for each in managers), *sorted(samples.values(), key=nics.index), *nics):
        candidates.setdefault(end.device, end)
    reasons = []
    for host, end in list(candidates.items())[:_READERS]:
        wanted = selector(site.nodes[host].type.nics[end.port])
        record = probe_hosts(site, inventory, {host: [(table_reading.__name__, wanted)]}, timeout_s, progress)[host]
        try:
            topology, tables = table_reading.outputs(Evidence(host, record), wanted)
            subnet = name_subnet(site, fabric, parse_ibnetdiscover(topology))
            return routes_of(subnet, parse_tables(tables.encode()))
        except (Unreadable, Inapplicable) as error:
            reasons.append(f"{host}: {error}")
    raise RoutesUnread(f"the routes of {fabric.name} could not be read: {'; '.join(reasons) or 'no node is attached'}")
