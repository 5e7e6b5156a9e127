"""BGP between the lab's switches, on the routed level. It starts after them, as its name sorts after theirs."""

from __future__ import annotations

import copy

import yaml

from fabricops.lab.handle import ROUTED, Lab
from fabricops.lab.routed import configuration, following
from fabricops.lab.switches import rack

_OF_BGP = ("bgp.session", "address.gateway", "route.next-hops", "route.reach")


def prepare(lab: Lab) -> None:
    """The switches of the other levels do not route."""
    if lab.level != ROUTED and any(fabric.routing for fabric in lab.site.fabrics.values()):
        off = {name: {"enabled": False} for name in _OF_BGP if "enabled" not in lab.site.checks.get(name, {})}
        text = "# Only the routed level runs BGP.\n" + yaml.safe_dump({"version": 1, "checks": off})
        (lab.folder / "intent" / "zz-lab-routing.yml").write_text(text)


def start(lab: Lab) -> None:
    for name, plan in configuration.plans(lab.site).items() if lab.level == ROUTED else ():
        with rack.editing(lab, name) as state:
            configuration.configure(state, plan)
            state.update(lab=lab.record["id"], startup=copy.deepcopy(state["running"]))


def sync(lab: Lab) -> None:
    if lab.level == ROUTED:
        following.follow(lab)
