"""The full level with packets that really cross: switches run FRR, and hosts have netplan or NetworkManager."""

from __future__ import annotations

import ipaddress
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from fabricops.lab.handle import Lab
from fabricops.lab.levels import full
from fabricops.lab.levels.full import booted, reboot, root, run, stop, sync
from fabricops.lab.roottree import RELEASE_VARIABLE
from fabricops.lab.routed.tree import routed_tree
from fabricops.model.errors import FabricopsError, InputError
from fabricops.model.site import Site

__all__ = ["adapt_intent", "booted", "missing", "reboot", "root", "run", "start", "stop", "sync"]

DEFAULT_SITE = "routed"
_WITH_FRR = ("cumulus", "sonic")
_MOST_SWITCHES = 32


def missing(say: Callable[[str], None]) -> str | None:
    if os.environ.get(RELEASE_VARIABLE):
        return f"it runs this machine's own release, and {RELEASE_VARIABLE} is set"
    if reason := full.missing(say):
        return reason
    try:
        routed_tree(say)
    except (FabricopsError, OSError) as error:
        return " ".join(str(error).split())
    return None


def adapt_intent(site: Site, say: Callable[[str], None]) -> None:
    fabrics = [fabric for fabric in site.fabrics.values() if fabric.kind == "roce"]
    switches = [switch for fabric in fabrics for switch in fabric.switches.values()]
    for switch in (switch for switch in switches if switch.platform not in _WITH_FRR):
        raise InputError(
            f"the routed level has only {' and '.join(_WITH_FRR)}, which run FRR, and {switch.name} is neither"
        )
    if len(switches) > _MOST_SWITCHES:
        raise InputError(f"the routed level runs at most {_MOST_SWITCHES} switches")
    for fabric in fabrics:
        networks = {end: ipaddress.ip_interface(each.address).network for end, each in fabric.addresses.items()}
        holders = Counter(networks.values())
        for end in site.nics_on(fabric.name):
            fits = end in networks and holders[networks[end]] == 1 and networks[end].version == 4
            if not (fits and fabric.addresses[end].gateway and end in fabric.cable_at):
                needs = "a cable, and from `addresses` a gateway in an IPv4 network of its own, such as a /31"
                raise InputError(f"on the routed level, {end} needs {needs}")
    full.adapt_intent(site, say)


def start(lab: Lab, say: Callable[[str], None]) -> dict[str, dict[str, Any]]:
    return full.start(lab, say, routed_tree(), "fabricops.lab.routed.supervisor")
