"""The files and commands that a site's own checks ask for.

They are kept apart, in a note, because other readings keep only a few lines of a file or an output under its name.
"""

from __future__ import annotations

import copy

from fabricops.hosts.nics.locate import locate
from fabricops.hosts.reading import by_node_type, selectors
from fabricops.infiniband.opensm.opensm_conf import without_secrets
from fabricops.model.evidence import Inapplicable
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

OWN = "readings of the site's own checks"


def filled(text: str, at: Location | None) -> str:
    """The text with a NIC's {device}, {port}, {pci} and {netdev} filled in."""
    for name in ("device", "port", "pci", "netdev") if at else ():
        if f"{{{name}}}" in text:
            if (value := getattr(at, name)) is None:
                raise Inapplicable(f"the NIC has no {name}")
            text = text.replace(f"{{{name}}}", str(value))
    return text


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    from fabricops.engine.catalogue import own_checks, settings_of

    reads = [each.reads for each in own_checks(site.folder) if settings_of(site, each) is not None]
    return by_node_type(site, scope, lambda kind: reads and {"reads": reads, "nics": selectors(site, scope, kind)})


def read(host: Recorder, parameters: dict[str, Any]) -> None:
    sections: dict[str, Any] = {"files": {}, "commands": {}}
    apart = copy.copy(host)
    apart.record = {**host.record, **sections}
    host.keep_note(OWN, lambda: sections)
    for reads in parameters["reads"]:
        for nic in parameters["nics"] if reads["per_nic"] else [None]:
            at = None
            with attempt():
                at = locate(host, nic) if nic else None
            if nic and at is None:
                continue
            for path in reads["files"]:
                with attempt():
                    _keep(apart, filled(path, at))
            for argv in reads["commands"]:
                with attempt():
                    apart.maybe_run([filled(word, at) for word in argv])


def _keep(host: Recorder, path: str) -> None:
    name = path.rpartition("/")[2]
    of_opensm = name == "started.conf" or (name.startswith("opensm") and name.endswith(".conf"))
    host.keep_filtered(path, without_secrets if of_opensm else str)
