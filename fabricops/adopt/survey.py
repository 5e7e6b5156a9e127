"""What was found of a cluster, in the names that its intent will use. Nothing in it is judged yet."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from fabricops.infiniband.opensm.adoption import Draft
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.nodes import Nic, Node, NodeType
from fabricops.model.sections.switch import Switch
from fabricops.model.site import Fabric, Site

T = TypeVar("T", bound=Hashable)


class Outlier(NamedTuple):
    """Something that departs from the rest of the cluster, and that intent therefore does not copy."""

    kind: str
    subject: str
    message: str
    fabric: str | None = None


@dataclass
class SeenFabric:
    """`seen` is None where nothing was captured, and `sheet` holds the cables that a plan gives.
    `rate_gbps` stands in where there are no cables.

    `switches` has each chassis, and `chips` the devices that cables end at. `narrow` gives the rate that a cable would
    have at full width. `sections` drafts the fabric's other keys, once the site's NICs are settled.
    `rule` is the one cabling rule that gives all of `sheet`, where none is to be inferred.
    """

    name: str
    kind: str
    seen: list[Cable] | None = None
    rate_gbps: float | None = None
    sheet: list[Cable] = field(default_factory=list)
    switches: dict[str, Switch] = field(default_factory=dict)
    chips: set[str] = field(default_factory=set)
    narrow: dict[End, float] = field(default_factory=dict)
    unobservable: set[End] = field(default_factory=set)
    sections: Callable[[Site], Draft] = lambda site: ({}, [])
    rule: dict[str, str] | None = None
    addresses: list[dict[str, Any]] = field(default_factory=list)


class GivenPlan(NamedTuple):
    """One fabric's cables, from a sheet or from NetBox. `add_to` declares them and their devices."""

    kind: str
    cables: list[Cable]
    add_to: Callable[[SeenFabric], None]


@dataclass
class Survey:
    """`settings` has more keys of the type of each host that was read, and `boards` each NIC's PSID and firmware.

    `unnamed` nodes are cards that tell no host's name. `absent` devices are planned, and not there yet.
    `files` go into the intent folder as they are.
    """

    fabrics: list[SeenFabric] = field(default_factory=list)
    nics: dict[End, Nic] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    boards: dict[End, tuple[str, str]] = field(default_factory=dict)
    identities: dict[str, int] = field(default_factory=dict)
    unnamed: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    files: dict[str, str] = field(default_factory=dict)
    outliers: list[Outlier] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def bare_site(
    nics: Mapping[End, Nic],
    kinds: Mapping[str, str],
    identities: Mapping[str, int] | None = None,
    switches: Iterable[Switch] = (),
) -> Site:
    """A site of these NICs and switches alone, for reading devices before there is an intent."""
    own: dict[str, dict[str, Nic]] = {}
    for end, nic in nics.items():
        own.setdefault(end.device, {})[end.port] = nic
    types = {name: NodeType(name, each) for name, each in own.items()}
    every = list(switches)
    fabrics = {
        name: Fabric(name, kind, switches={each.name: each for each in every if each.fabric == name})
        for name, kind in kinds.items()
    }
    nodes = {name: Node(name, kind) for name, kind in types.items()}
    return Site("", "", fabrics, types, nodes, identities=identities or {})


def commonest(values: Iterable[T]) -> T:
    """The value that occurs most often; of several, the first."""
    return Counter(values).most_common(1)[0][0]


def stem(name: str) -> str:
    """What the names of one kind of device share."""
    return re.sub(r"[0-9]+", "", name.lower())
